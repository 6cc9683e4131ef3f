# @package _global_
defaults:
  - override /task: enhancement
  - override /data: image_pairs

data:
  root: datasets/lol
  augment:
    # With 110 pairs, the network would otherwise learn each scene's brightness by heart.
    crop: 0.6
    exposure: 1.0
    noise: 0.015 # the training photos are half size, which has halved their noise
  steps_per_epoch: 100
trainer:
  check_val_every_n_epoch: 10 # a dozen validation pairs are too few to choose an epoch by
