# @package _global_
defaults:
  - override /task: enhancement
  - override /data: image_pairs

data:
  root: datasets/lol
  # With 110 pairs, the network would otherwise learn each scene's brightness by heart.
  augment: {crop: 0.6, exposure: 1.0}
  steps_per_epoch: 100
