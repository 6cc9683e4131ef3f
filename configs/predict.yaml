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
memory_gb: 4.0 # for the whole job
tile_points: 1500000 # the most that a block of ground has, without its margin
overlap: 32 # a block's margin, in voxels
confidence: false
category: null # for a model that takes one; else the name of the scan's folder
crs: null # of files that have none, as in EPSG:28992
units: null # m, ft, us-ft, cm, mm or degrees, or two as in [us-ft, m]; else each file's CRS, else metres
up_axis: null # x, y or z; else as in training
columns: null # of a text file without a header, as in [id, x, y, z]
keep: null # delivered classes that stay as they are, as in [2, 9] or []; else those above 6
height: false # add HeightAboveGround
vegetation_heights: [0.5, 2.0] # for the ready model: the tops of low and medium vegetation, in metres
survey: null # whether files are labelled as one place; else where they seem to be one
report: null # an HTML page to check the labels by
products: null # a folder for rasters, features and a report, with the settings below
resolution: null # of the rasters, in metres or as in 2ft; else a round figure that suits the density
contours: null # their interval, in the same way; else 1 m, or 2 ft for heights in feet
control: null # a CSV file of check points: id,x,y,z and optionally cover
only: null # some of [dtm, dsm, chm, features, report]
boundary: null # a file of polygons, in any CRS. Products are clipped to them, and must fill them
title: null # the survey's name in the report; else that of its folder
max_rmse: 0.1 # the limit against check points on open ground, in metres or as in 0.3ft
max_rmse_vegetated: 0.5 # the same under vegetation
control_accuracy: null # the check points' own RMSEz
max_line_rms: 0.08 # the limit of the RMS difference between overlapping flight lines
min_density: null # the fewest first returns per square metre

# Photos
strength: 1.0
quality: 95
workers: 3 # photos in flight at once
brightness: null # the mean that each result's sRGB values should have, between 0 and 1
exposure: 0.0 # or else a change of each result, in stops
discard: false # write a copy that lacks something of its source, such as a depth map

# Video
sequence: false # treat the photos of a folder as the frames of a clip
smoothing: 1.0 # the seconds over which grids are averaged, between cuts; 0 for none
codec: null # an encoder of FFmpeg's; else the source's own
crf: 18 # lower is better and larger
preset: medium
