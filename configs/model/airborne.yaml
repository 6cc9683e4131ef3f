# The ready model's point network.
defaults:
  - flexconv

widths: [32, 64, 96, 128]
depths: [1, 2, 2, 1]
coarsening: 2.0
height_cells: []
terrain_cells: [2, 6, 18, 54]
anchored: true
