# @package _global_
defaults:
  - override /data: clouds
  - override /model: flexconv_large

data:
  allow_overlap: true # the published split stays as it is, so that scores compare
  _target_: flexnet.data.S3DIS
  root: datasets/s3dis
  test_area: 5
  inputs: [color]
  voxel_size: 0.04
  crop_points: 100000
  augment: {scale: 0.15, stretch: 0.05, slope: 0.0}
  batch_size: 8
  steps_per_epoch: 500
  num_workers: 8
model:
  height_cells: [4, 32]
task:
  label_smoothing: 0.2
trainer:
  max_epochs: 100
