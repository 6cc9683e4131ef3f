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
  # Stronger than the default: the model is meant for sites and scanners that it has not seen.
  input_dropout: 0.3
  augment: {scale: 0.6, stretch: 0.35, double: 0.3, gain: 0.6}
  steps_per_epoch: 260
