# @package _global_
defaults:
  - override /data: clouds

data:
  instance_field: ???
task:
  _target_: flexnet.tasks.Instances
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
  class_weight: 1.0 # of the loss of classes, if data.label_field names any
  val_points: 1000000 # between epochs, validation scores a sample of about this size
