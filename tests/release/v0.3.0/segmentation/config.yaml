output_dir: segmentation
seed: 0
resume: false
init: null
trust: false
plugins: []
data:
  _target_: flexnet.data.StreetScenes
  root: null
  splits: null
  label_field: null
  columns: null
  classes: null
  label_map: null
  output_codes: null
  sources: null
  ignore: null
  inputs: null
  units: null
  up_axis: null
  voxel_size: 0.5
  crop_points: 1500
  rare_share: 0.5
  input_dropout: 0.15
  augment:
    rotate: true
    scale: 0.3
    stretch: 0.2
    slope: 0.3
    thin: 0.6
    double: 0.0
    jitter: 0.08
    gain: 0.4
  transforms: []
  batch_size: 2
  steps_per_epoch: 20
  num_workers: 0
  cache_dir: null
model:
  _target_: flexnet.models.FlexConvNet
  widths:
  - 16
  - 16
  depths:
  - 1
  - 1
  decoder: flex
  expansion: 1
  neighbors: 12
  growth: 2.5
  conv: depthwise
  sampling: voxel
  max_branch: true
  drop_path: 0.0
  height_cells:
  - 2
  - 6
  - 18
  terrain_cells: []
  anchored: false
  refine: true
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
  _target_: flexnet.tasks.Segmentation
  optimizer: muon
  lr: 0.012
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.04
  scheduler: null
  scheduler_interval: step
  average_decay: 0.99
  clip: 1.0
  compile: false
  loss: null
  class_balance: 0.3
  label_smoothing: 0.0
  lovasz: 1.0
  val_points: 1000000
