# @package _global_
# The ready low_light model.
defaults:
  - override /task: enhancement
  - override /data: darkened
  - override /model: low_light

model:
  well_exposed: 0.25
  holds_light: true
  measures_noise: true
data:
  root: datasets/photos
  held_out: {val: [sumac], test: [city, dog, house, waves]}
  pairs: 4000
  steps_per_epoch: 3000
task:
  optimizer: muon
  lr: 0.002
  weight_decay: 0.1
  loss: structure
