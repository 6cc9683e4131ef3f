# @package _global_
defaults:
  - override /data: clouds

data:
  _target_: flexnet.data.ShapeNetPart
  root: datasets/shapenetpart
  inputs: [normals]
  input_dropout: 0.0
  voxel_size: 0.012
  crop_points: 4096
  rare_share: 0.2
  augment: {rotate: false, scale: 0.2, slope: 0.0, thin: 0.2}
  batch_size: 32
  steps_per_epoch: 400
  num_workers: 8
model:
  widths: [64, 96, 160, 256]
  depths: [2, 2, 2, 2]
  expansion: 2
  height_cells: [8, 128]
trainer:
  max_epochs: 100
