# @package _global_
# The network of the ready model's map stage, from the same data as experiment=airborne.
defaults:
  - airborne
  - override /model: map

data:
  _target_: flexnet.airborne.AirborneMaps
  rare_share: 0.35
  batch_size: 6
task:
  _target_: flexnet.airborne.MapTraining
  lr: 0.004
  class_balance: 0.0
  lovasz: 0.0
trainer:
  max_epochs: 27
