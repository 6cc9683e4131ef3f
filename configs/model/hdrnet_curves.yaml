# The published network, with the curves guide.
defaults:
  - hdrnet

guide: curves
auto_exposure: false
identity_start: false
