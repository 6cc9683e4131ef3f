# @package _global_
defaults:
  - override /data: shapes
  - override /model: flexconv_shapes

task:
  _target_: flexnet.tasks.Classification
  optimizer: muon # for the hidden weight matrices, with AdamW for the rest; adamw; or a _target_ with _partial_: true
  lr: 0.005
  weight_decay: 0.1
  schedule: cosine # or constant
  warmup: 0.04 # as a share of all steps
  scheduler: null # a _target_ with _partial_: true, in place of schedule and warmup
  scheduler_interval: step # or epoch
  average_decay: 0.99 # of the running mean of the weights, which is what is scored; 0 for none
  clip: 1.0 # the largest gradient norm; 0 for none
  compile: false
  freeze_backbone: false # train the head alone, as after init=
  backbone_lr: null # a learning rate of the backbone's own; else lr
  loss: null # a _target_ for loss(logits, labels), in place of cross-entropy
  label_smoothing: 0.2
