# The data supplies thumbnail_size. It needs data.patches=true.
_target_: flexnet.models.LowLightNet
width: 16 # of the denoiser
grid_size: 8
depth: 8
dropout: 0.2 # of the global features
