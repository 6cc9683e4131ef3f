# For quick trials.
defaults:
  - flexconv

widths: [16, 32, 48, 64]
depths: [1, 1, 1, 1]
