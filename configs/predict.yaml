defaults:
  - runtime/default
  - _self_
  - trainer: default
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: ??? # a run's folder, a model file or a checkpoint
input: ??? # a file, a folder or a pattern
output: ??? # a file or a folder
overwrite: false
trust: false # let the checkpoint name a model class from outside flexnet
plugins: [] # modules of your own to import first, which register tasks or formats

# Scans
votes: 1 # rotations whose probabilities are averaged
memory_gb: 2.0 # for the network on one tile
tile_points: 1500000
overlap: 32 # in voxels
confidence: false
category: null # for a model that takes one; else the name of the scan's folder

# Photos
strength: 1.0
quality: 95
workers: 3 # photos in flight at once
