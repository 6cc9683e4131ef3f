defaults:
  - runtime/default
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

ckpt: ??? # a run's folder, a model file or a checkpoint
output: ???
format: null # web, for a folder that runs an HDRNet in a browser; else the suffix of output says
overwrite: false # replace a file that this same command did not make
trust: false # let the checkpoint name a model class from outside flexnet
plugins: [] # modules of your own to import first, which register tasks or formats

# For a point model's .onnx
dtype: null # of its points: float32, or float64 for map coordinates
stages: null # false writes the network alone, of a model that has stages

# For a .cube
input: null # the photo on which the LUT should come nearest to the model
size: null # 33 points along each axis
strength: null
brightness: null
exposure: null
