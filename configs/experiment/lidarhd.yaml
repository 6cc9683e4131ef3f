# @package _global_
defaults:
  - override /data: clouds

data:
  root: datasets/lidarhd
  classes:
    other: [1, 64]
    ground: [2]
    vegetation: [3, 4, 5]
    building: [6]
  inputs: [intensity, returns]
  voxel_size: 0.4
