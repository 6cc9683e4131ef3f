# Low-light pairs that a simulated camera makes from the well-exposed photos in data.root.
defaults:
  - image_pairs

_target_: flexnet.data.DarkenedPhotos
pairs: 2500 # for training
held_out: {val: [], test: []} # names of photos, without their suffix
patches: true
sample_size: 56
batch_size: 12
thumbnail_size: 64
augment: {turn: true, shuffle_colors: true}
