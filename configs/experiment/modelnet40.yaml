# @package _global_
defaults:
  - modelnet40_short

model:
  widths: [32, 48, 96, 192]
  depths: [0, 2, 2, 2]
  drop_path: 0.1
data:
  augment: {stretch: 0.3}
task:
  average_decay: 0.999
trainer:
  max_epochs: 30
