# The published network, with the pointwise guide.
defaults:
  - hdrnet

guide: pointwise
auto_exposure: false
identity_start: false
