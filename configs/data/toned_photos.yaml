# Synthetic pairs from public-domain photos, made on first use.
defaults:
  - image_pairs

_target_: flexnet.data.TonedPhotos
steps_per_epoch: 50
