# About 7 million parameters, for a GPU.
defaults:
  - flexconv

widths: [64, 96, 160, 256, 384]
depths: [1, 1, 3, 3, 2]
expansion: 4
neighbors: 16
growth: 2.0
drop_path: 0.1
