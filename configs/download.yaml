defaults:
  - runtime/default
  - _self_
  - dataset: lidarhd
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

output: null # datasets/NAME
mirror: https://raw.githubusercontent.com
