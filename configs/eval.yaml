defaults:
  - runtime/default
  - _self_
  - settings # those that flexnet-eval --help all explains
  - trainer: default
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: ??? # a run's folder, a model file or a checkpoint
data: # null keeps what the checkpoint has; add others with a plus, as in +data.test_area=1
  root: null
  label_field: null
  instance_field: null
  no_instance: null
  label_map: null # for scans whose codes mean something else than in training
  ignore: null # codes that are not scored
  columns: null
  units: null
  up_axis: null
  input_folder: null
  target_folder: null
  cache_dir: null
split: null # test, also one that the run set aside; else val; else the whole folder
output_dir: outputs/eval_${now:%Y-%m-%d_%H-%M-%S}
overwrite: false
trust: false # let the checkpoint name classes from outside flexnet
plugins: [] # modules of your own to import first, which register tasks or formats
