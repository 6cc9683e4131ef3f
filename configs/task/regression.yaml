# @package _global_
defaults:
  - override /data: clouds

data:
  label_type: value
  augment: {scale: 0.0, stretch: 0.0, slope: 0.0, gain: 0.0} # a value may depend on any of these
task:
  _target_: flexnet.tasks.Regression
  optimizer: muon # for the hidden weight matrices, with AdamW for the rest; adamw; or a _target_ with _partial_: true
  lr: 0.012
  weight_decay: 0.05
  schedule: cosine # or constant
  warmup: 0.04 # as a share of all steps
  scheduler: null # a _target_ with _partial_: true, in place of schedule and warmup
  scheduler_interval: step # or epoch
  average_decay: 0.99 # of the running mean of the weights, which is what is scored; 0 for none
  clip: 1.0 # the largest gradient norm; 0 for none
  compile: false
  freeze_backbone: false # train the head alone, as after init=
  backbone_lr: null # a learning rate of the backbone's own; else lr
  loss: mse # huber or l1, for values with outliers; or a _target_ for loss(outputs, targets)
  batch_statistics: 0.5 # the share of the run after which batch norms keep their statistics
  val_points: 1000000 # between epochs, validation scores a sample of about this size
