# Synthetic street scenes, made on first use.
defaults:
  - clouds

_target_: flexnet.data.StreetScenes
crop_points: 8192
batch_size: 2
steps_per_epoch: 40
