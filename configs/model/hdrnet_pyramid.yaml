# The published network at full, half and quarter size. It has no fused kernel.
defaults:
  - hdrnet_pointwise

levels: 3
