# @package _global_
task:
  _target_: flexnet.tasks.Segmentation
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
  loss: null # a _target_ for loss(logits, labels), in place of the next three
  class_balance: 0.3 # a class weighs its share of the points to the power of minus this
  label_smoothing: 0.0
  lovasz: 1.0 # the weight of the Lovász loss beside cross-entropy
  val_points: 1000000 # between epochs, validation scores a sample of about this size
