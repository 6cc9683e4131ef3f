# @package _global_
defaults:
  - override /data: clouds
  - override /model: flexconv_large

data:
  allow_overlap: true # the published split stays as it is, so that scores compare
  root: datasets/semantickitti
  splits:
    train: ["sequences/0[0-79]/velodyne/*.bin", "sequences/10/velodyne/*.bin"]
    val: ["sequences/08/velodyne/*.bin"]
  classes:
    car: [10, 252]
    bicycle: [11]
    motorcycle: [15]
    truck: [18, 258]
    other-vehicle: [20, 13, 16, 256, 257, 259]
    person: [30, 254]
    bicyclist: [31, 253]
    motorcyclist: [32, 255]
    road: [40, 60]
    parking: [44]
    sidewalk: [48]
    other-ground: [49]
    building: [50]
    fence: [51]
    vegetation: [70]
    trunk: [71]
    terrain: [72]
    pole: [80]
    traffic-sign: [81]
  inputs: [intensity]
  voxel_size: 0.08
  crop_points: 100000
  augment: {scale: 0.05, stretch: 0.0, slope: 0.03, thin: 0.2}
  batch_size: 6
  steps_per_epoch: 1000
  num_workers: 8
trainer:
  max_epochs: 100
