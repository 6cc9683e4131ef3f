# @package _global_
defaults:
  - override /task: null
  - override /data: null
  - override /model: null

plugins: [toy]
task:
  _target_: toy.Trend
  lr: 0.1
data:
  _target_: toy.SeriesData
  root: null
  steps_per_epoch: 20
model:
  _target_: torch.nn.Linear
  out_features: 1
