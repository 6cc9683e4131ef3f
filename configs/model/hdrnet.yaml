# The data supplies thumbnail_size.
_target_: flexnet.models.HDRNet
guide: curves # or pointwise
levels: 1 # 3 for a pyramid
channel_multiplier: 1
grid_size: 16
depth: 8
auto_exposure: true # a tone curve, fitted before training, ahead of the grid
identity_start: true
dropout: 0.0
pooling: false # average the global features over the photo; better with few scenes
denoise: 0.0 # up to 1: smooth the input over 3x3 pixels, for low light
local_tones: 2 # a grid this many times finer, with tone curves that follow local histograms; 0 for none
color_fit: true # start from a closed-form fit of the colours, and keep the grid as far as it helps
