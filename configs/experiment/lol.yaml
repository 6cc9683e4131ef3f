# @package _global_
defaults:
  - override /task: enhancement
  - override /data: image_pairs

# The targets' brightness is mostly the photographer's whim. With 110 pairs, the network would overfit
# it for each scene, but for the pooling, the augmentation and the short schedule.
model:
  pooling: true
  denoise: 0.8
  color_fit: false
  local_tones: 0
data:
  root: datasets/lol
  thumbnail_size: 128
  augment: {crop: 0.6, turn: true, shuffle_colors: true, noise: 0.008}
  steps_per_epoch: 50
trainer:
  check_val_every_n_epoch: 10 # a dozen validation pairs are too few to choose an epoch by
