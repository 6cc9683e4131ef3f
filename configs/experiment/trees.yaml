# @package _global_
# The network behind trees=true. Its card has the whole recipe. data.root holds train/ and test/.
defaults:
  - override /task: instances

data:
  _target_: flexnet.airborne.TreePlots
  root: datasets/trees
  instance_field: itc_ref
  inputs: [] # but for the height above the ground
  input_dropout: 0.05
  voxel_size: 0.75
  crop_points: 4000
  augment: {scale: 0.35, stretch: 0.3, thin: 0.8, jitter: 0.25}
  batch_size: 6
  steps_per_epoch: 500
model:
  widths: [32, 48, 80, 96]
  depths: [1, 2, 2, 1]
  growth: 2.0
  height_cells: [2, 6]
task:
  lr: 0.008
  average_decay: 0.998
trainer:
  max_epochs: 32
  check_val_every_n_epoch: 100 # the last epoch is kept
