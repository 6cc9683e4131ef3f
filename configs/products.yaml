defaults:
  - runtime/default
  - _self_
  - settings # those that flexnet-products --help all explains
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

input: ??? # classified point clouds: a file, a folder or a pattern
output: ??? # a folder
overwrite: false # replace files that this same command did not make
plugins: [] # modules of your own to import first, which register formats
