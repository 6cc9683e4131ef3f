# @package _global_
defaults:
  - override /data: clouds
  - override /model: flexconv_large

data:
  allow_overlap: true # the published split stays as it is, so that scores compare
  root: datasets/toronto3d
  splits:
    train: ["L00[134].ply"]
    test: [L002.ply]
  label_field: scalar_Label
  classes:
    road: [1]
    road marking: [2]
    natural: [3]
    building: [4]
    utility line: [5]
    pole: [6]
    car: [7]
    fence: [8]
  inputs: [color, intensity]
  voxel_size: 0.08
  crop_points: 100000
  augment: {slope: 0.1}
  batch_size: 6
  num_workers: 8
trainer:
  max_epochs: 100
