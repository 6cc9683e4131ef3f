# Dense flex-convolutions and IDISS, as Groh et al. use them, in the same U-shaped frame.
defaults:
  - flexconv

conv: dense
sampling: idiss
neighbors: 8
growth: 2.0 # IDISS keeps a quarter of the points
max_branch: false
refine: false
