# The data supplies thumbnail_size. It needs data.patches=true.
_target_: flexnet.models.LowLightNet
width: 16 # of the denoiser
grid_size: 8
depth: 8
well_exposed: 0.0 # untold, leave a photo with this mean value or more as it is; 0 for none
holds_light: false # whatever the pairs do, give lamps, windows and other lit parts less gain than the shade
measures_noise: false # denoise by the noise that a photo has, and not by its gain alone
dropout: 0.2 # of the global features
