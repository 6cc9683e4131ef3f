defaults:
  - runtime/default
  - _self_
  - trainer: default
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: ??? # a run's folder, a model file or a checkpoint
input: ??? # a file, a folder or a pattern
output: ??? # a file or a folder
overwrite: false
trust: false # let the checkpoint name a model class from outside flexnet
plugins: [] # modules of your own to import first, which register tasks or formats

# Scans
votes: 1 # rotations whose probabilities are averaged
memory_gb: 2.0 # for the network on one block of ground
tile_points: 1500000 # a scan with more points is labelled in several blocks
overlap: 32 # a block's margin, in voxels
confidence: false
category: null # for a model that takes one; else the name of the scan's folder
units: null # m, ft, us-ft, cm, mm or degrees, or two as in [us-ft, m]; else each file's CRS, else metres
up_axis: null # x, y or z; else as in training
columns: null # of a text file without a header, as in [id, x, y, z]
keep: [] # delivered classes that stay as they are, as in [2, 9]
height: false # add HeightAboveGround
vegetation_heights: [0.5, 2.0] # for the ready model: the tops of low and medium vegetation, in metres
survey: null # whether adjoining files see across their borders; else where they seem to be tiles
report: null # an HTML page to check the labels by

# Photos
strength: 1.0
quality: 95
workers: 3 # photos in flight at once
brightness: null # the mean that each result's sRGB values should have, between 0 and 1
exposure: 0.0 # or else a change of each result, in stops

# Video
sequence: false # treat the photos of a folder as the frames of a clip
smoothing: 1.0 # the seconds over which grids are averaged, between cuts; 0 for none
codec: null # an encoder of FFmpeg's; else libx264, or VP9 for WebM
crf: 18 # lower is better and larger
preset: medium
