defaults:
  - runtime/default
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

input: ???
color: null # prediction, truth, error, confidence, rgb, height, objects or a numeric field; else the first that the file has
output: null # a .png, or an .html page on which it can be turned, in place of a window
overwrite: false # replace a file that this same command did not make
truth: null # a file with the same points and their true labels
label_field: null
ckpt: null # for class names and merged classes
max_points: 4000000 # larger scans are shown as an even sample
plugins: [] # modules of your own to import first, which register tasks or formats
