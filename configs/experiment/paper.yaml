# @package _global_
# HDRNet as Gharbi et al. train it. Pass data.root.
defaults:
  - override /task: enhancement
  - override /data: image_pairs
  - override /model: hdrnet_curves

task:
  loss: mse
  lr: 0.0001
  schedule: constant
  warmup: 0.0
  weight_decay: 0.0
  average_decay: 0.0
  clip: 0.0
