defaults:
  - runtime/default
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: ???
output: ???
trust: false # let the checkpoint name a model class from outside flexnet
