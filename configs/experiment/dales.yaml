# @package _global_
defaults:
  - override /data: clouds
  - override /model: flexconv_large

data:
  allow_overlap: true # the published split stays as it is, so that scores compare
  root: datasets/dales
  label_field: sem_class
  classes:
    ground: [1]
    vegetation: [2]
    cars: [3]
    trucks: [4]
    power lines: [5]
    fences: [6]
    poles: [7]
    buildings: [8]
  voxel_size: 0.25
  crop_points: 80000
  batch_size: 6
  steps_per_epoch: 500
  num_workers: 8
trainer:
  max_epochs: 100
