output_dir: enhancement
seed: 0
resume: false
init: null
trust: false
data:
  _target_: flexnet.data.TonedPhotos
  root: null
  input_folder: null
  target_folder: null
  color_space: null
  sample_size: 16
  thumbnail_size: 8
  augment:
    flip: true
    turn: false
    shuffle_colors: false
    crop: 0.3
    exposure: 0.0
    noise: 0.0
  batch_size: 8
  steps_per_epoch: 20
  num_workers: 0
  cache_dir: null
model:
  _target_: flexnet.models.HDRNet
  guide: curves
  levels: 1
  channel_multiplier: 1
  grid_size: 4
  depth: 8
  auto_exposure: true
  identity_start: true
  dropout: 0.0
  pooling: false
  denoise: 0.0
trainer:
  accelerator: cpu
  devices: 1
  strategy: auto
  precision: 32
  max_epochs: 2
  max_steps: -1
  accumulate_grad_batches: 1
  check_val_every_n_epoch: 1
  log_every_n_steps: 10
  deterministic: false
logger:
  csv:
    _target_: flexnet.report.CsvLogger
callbacks:
  checkpoints:
    _target_: flexnet.tasks.Checkpoints
  progress:
    _target_: flexnet.tasks.Progress
task:
  _target_: flexnet.tasks.Enhancement
  optimizer: adamw
  lr: 0.001
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.04
  average_decay: 0.99
  clip: 1.0
  compile: false
  loss: psnr
  val_photos: 32
