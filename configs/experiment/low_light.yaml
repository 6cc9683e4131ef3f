# @package _global_
defaults:
  - override /task: enhancement
  - override /data: image_pairs
  - override /model: low_light

data:
  root: datasets/lol_native
  patches: true
  sample_size: 40
  batch_size: 16
  thumbnail_size: 64
  augment: {turn: true}
  steps_per_epoch: 620
task:
  optimizer: muon
  lr: 0.002
  weight_decay: 0.2
  loss: structure
