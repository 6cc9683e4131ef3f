# @package _global_
# ModelNet40 in a few minutes, from its OFF files, its HDF5 files, or clouds in the same folders.
defaults:
  - override /task: classification

data:
  root: datasets/ModelNet40
  held_out: 0.03
  use_size: false
  augment: {turn: none, thin: 0.0}
  steps_per_epoch: 1000
trainer:
  max_epochs: 8
  check_val_every_n_epoch: ${trainer.max_epochs} # so the last weights are the ones that are scored
