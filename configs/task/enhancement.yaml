# @package _global_
defaults:
  - override /data: toned_photos
  - override /model: hdrnet

task:
  _target_: flexnet.tasks.Enhancement
  optimizer: adamw # muon; or a _target_ with _partial_: true
  lr: 0.001
  weight_decay: 0.05
  schedule: cosine # or constant
  warmup: 0.04 # as a share of all steps
  scheduler: null # a _target_ with _partial_: true, in place of schedule and warmup
  scheduler_interval: step # or epoch
  average_decay: 0.99 # of the running mean of the weights, which is what is scored; 0 for none
  clip: 1.0 # the largest gradient norm; 0 for none
  compile: false
  loss: psnr # charbonnier, mse, structure or ssim (for patches), or a _target_ for loss(output, target)
  val_photos: 32 # between epochs, validation scores at most this many
