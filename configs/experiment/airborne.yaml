# @package _global_
# The ready model's point network. Its card has the whole recipe.
# data.root is the folder that holds airborne/ and lidarhd/.
defaults:
  - override /data: clouds
  - override /model: airborne

data:
  _target_: flexnet.airborne.AirborneSurveys
  root: datasets
  classes: [other, ground, vegetation, building, low noise, high noise, water, wire, tower, bridge deck]
  label_map: {1: other, 2: ground, 3: vegetation, 4: vegetation, 5: vegetation, 6: building, 7: low noise, 18: high noise, 9: water, 14: wire, 15: tower, 17: bridge deck}
  output_codes: {vegetation: 5}
  # Surveys disagree on what code 1 holds.
  sources:
    lidarhd:
      root: lidarhd
      splits: {train: ["train/*.laz"], val: ["val/*.laz"]}
      label_map: &ign {1: other, 64: [other, wire, tower], 2: ground, 3: vegetation, 4: vegetation, 5: vegetation, 6: building, 9: water, 17: bridge deck, 65: [low noise, high noise]}
      weight: 1.5
    sparse:
      root: airborne/train
      splits: {train: ["fr_*_sparse.laz", fr_0726_6764_bridge.laz]}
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
      label_map: {1: [other, building], 64: [other, wire, tower], 2: ground, 3: vegetation, 4: vegetation, 5: vegetation, 6: building, 65: [low noise, high noise]}
      weight: 0.8
    ground_in_1:
      root: airborne/train
      splits: {train: [fr_0870_6618.laz]}
      label_map: {1: [other, vegetation, ground, building], 2: ground, 6: building}
    plants_in_1:
      root: airborne/train
      splits: {train: ["nl_amsterdam_*.laz", nl_biesbosch.laz, fr_0792_6272.laz]}
      label_map: &ahn {1: [other, vegetation], 2: ground, 6: building, 9: water}
      weight: 1.3
    ditches:
      root: airborne/train
      splits: {train: [nl_41CZ2_stream.laz]}
      label_map: *ahn
      weight: 0.2
    open_water:
      root: airborne/train
      splits: {train: [nl_water_bridge.laz]}
      label_map: {1: [other, vegetation, ground], 2: ground, 9: water, 26: [bridge deck, building, other]}
      weight: 0.12
    corridor:
      root: airborne/train
      splits: {train: [nl_corridor_07CZ2_14.laz]}
      label_map: {1: [other, vegetation, ground], 2: ground, 6: building, 9: water, 14: wire, 15: tower}
      weight: 0.15
    towers_in_1:
      root: airborne/train
      splits: {train: [nl_corridor_12DN1_11.laz]}
      label_map: {1: [other, vegetation, ground, tower], 2: ground, 6: building, 9: water, 14: wire}
      weight: 0.2
    campus:
      root: airborne/train
      splits: {train: [fi_otaniemi.laz]}
      label_map: {2: ground, 3: [vegetation, building, other]}
      weight: 0.5
    summit:
      root: airborne/train
      splits: {train: [us_ky_black_mountain.laz]}
      label_map: {1: [other, vegetation, building, ground], 2: ground}
      weight: 0.3
  inputs: [echoes]
  input_dropout: 0.4 # photogrammetry has no return numbers
  voxel_size: 0.5
  crop_points: 9000
  rare_share: 0.2
  augment: {scale: 0.25, stretch: 0.25}
  batch_size: 4
  steps_per_epoch: 500
  temperature: 1.0
task:
  lr: 0.006
  class_balance: 0.1
  lovasz: 0.5
  average_decay: 0.998
trainer:
  max_epochs: 38
  check_val_every_n_epoch: 100 # the last epoch is kept
