defaults:
  - runtime/default
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

input: ??? # classified point clouds: a file, a folder or a pattern
output: ??? # a folder
overwrite: false # replace files that this same command did not make
plugins: [] # modules of your own to import first, which register formats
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
crs: null # of files that have none, as in EPSG:28992
units: null # m, ft, us-ft, cm, mm or degrees, or two as in [us-ft, m]; else the files' CRS, else metres
up_axis: null # x, y or z
columns: null # of a text file without a header, as in [x, y, z, classification]
memory_gb: 2.0
