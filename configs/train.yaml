defaults:
  - runtime/default
  - _self_
  - data: streets
  - model: flexconv
  - trainer: default
  - logger: default
  - callbacks: default
  - task: segmentation
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
seed: 0
resume: false # a run's folder; or true, to continue output_dir if it holds a run
init: null # a run's folder, a model file or a checkpoint to fine-tune
trust: false # let that checkpoint, or a resumed run, name code from outside flexnet
plugins: [] # modules of your own to import first, which register tasks or formats
