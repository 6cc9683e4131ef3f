# The encoder alone, for classification. Its first level has nearly every point of a shape.
defaults:
  - flexconv

widths: [16, 32, 64, 128]
depths: [0, 1, 1, 2]
neighbors: 16
growth: 2
height_cells: [4, 12, 36]
encoder_only: true
