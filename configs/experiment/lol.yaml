# @package _global_
defaults:
  - override /task: enhancement
  - override /data: image_pairs

data:
  root: datasets/lol
