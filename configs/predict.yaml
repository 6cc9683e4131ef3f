defaults:
  - runtime/default
  - _self_
  - settings # those that flexnet-predict --help all explains
  - trainer: default
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: ??? # a run's folder, a model file or a checkpoint
input: ??? # a file, a folder or a pattern
output: ??? # a file or a folder
overwrite: false
trust: false # let the checkpoint name a model class from outside flexnet
plugins: [] # modules of your own to import first, which register tasks or formats
