# @package _global_
# The ready low_light model.
defaults:
  - override /task: enhancement
  - override /data: darkened
  - override /model: low_light

model:
  width: 20
  well_exposed: 0.25
data:
  root: datasets/photos
  held_out: {val: [sumac], test: [city, dog, house, waves]}
  steps_per_epoch: 1500
task:
  optimizer: muon
  lr: 0.002
  weight_decay: 0.1
  loss: structure
