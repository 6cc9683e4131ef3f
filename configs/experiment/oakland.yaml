# @package _global_
defaults:
  - override /data: clouds

data:
  root: datasets/oakland
  label_field: label
  classes:
    ground: [0]
    vegetation: [1]
    facade: [2]
    vehicle: [3]
    pole or wire: [4]
  inputs: []
  voxel_size: 0.22
  steps_per_epoch: 220
# The defaults fit these six scans more closely, and validate no better.
model:
  decoder: mlp
task:
  optimizer: adamw
  lr: 0.006
