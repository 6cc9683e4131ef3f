# @package _global_
# The ready model. data.root is the folder that holds airborne/ and lidarhd/.
defaults:
  - override /data: clouds

data:
  _target_: flexnet.data.AirborneSurveys
  root: datasets
  classes: [other, ground, vegetation, building, low noise, high noise]
  label_map: {1: other, 2: ground, 3: vegetation, 4: vegetation, 5: vegetation, 6: building, 7: low noise, 18: high noise}
  output_codes: {vegetation: 5}
  # Surveys disagree on what code 1 holds.
  sources:
    lidarhd:
      root: lidarhd
      splits: {train: ["train/*.laz"], val: ["val/*.laz"]}
      label_map: &ign {1: other, 64: other, 2: ground, 3: vegetation, 4: vegetation, 5: vegetation, 6: building, 65: [low noise, high noise]}
      weight: 1.5
    sparse:
      root: airborne/train
      splits: {train: ["fr_*_sparse.laz"]}
      label_map: *ign
      weight: 0.8
    field:
      root: airborne/train
      splits: {train: [fr_0484_6632_field.laz]}
      label_map: *ign
      weight: 0.15
    roofs_in_1:
      root: airborne/train
      splits: {train: [fr_paris_bigroof.laz, fr_0623_6857.laz]}
      label_map: {1: [other, building], 64: other, 2: ground, 3: vegetation, 4: vegetation, 5: vegetation, 6: building, 65: [low noise, high noise]}
      weight: 0.8
    ground_in_1:
      root: airborne/train
      splits: {train: [fr_0870_6618.laz]}
      label_map: {1: [other, vegetation, ground], 2: ground, 6: building}
    plants_in_1:
      root: airborne/train
      splits: {train: ["nl_amsterdam_*.laz", nl_biesbosch.laz, fr_0792_6272.laz]}
      label_map: {1: [other, vegetation], 2: ground, 6: building}
      weight: 1.3
  inputs: [echoes]
  input_dropout: 0.4 # photogrammetry has no return numbers
  voxel_size: 0.5
  crop_points: 9000
  rare_share: 0.2
  augment: {scale: 0.25, stretch: 0.25}
  batch_size: 4
  steps_per_epoch: 500
  temperature: 1.0
model:
  widths: [32, 48, 64, 96, 128]
  depths: [1, 1, 2, 2, 1]
  height_cells: []
  terrain_cells: [2, 6, 18, 54]
task:
  lr: 0.008
  class_balance: 0.1
  lovasz: 0.5
  average_decay: 0.998
trainer:
  max_epochs: 15
  check_val_every_n_epoch: 100 # the last epoch is kept
