# A folder of before/after photos. What is null is worked out from the data.
_target_: flexnet.data.ImagePairs
root: null
input_folder: null
target_folder: null
folds: null # for cross-validation, into how many parts the scenes of train and val are divided
fold: 0 # the one that is val
color_space: null # srgb, or an .icc file; else that of most inputs
sample_size: 96 # a step's loss reads this many rows and columns of each photo
patches: false # those pixels adjoin, at full size, as a denoiser needs; else they are scattered
thumbnail_size: 256
augment: # or false
  flip: true
  turn: false # by right angles; for edits that treat top and bottom alike
  shuffle_colors: false # red, green and blue; for edits that treat them alike
  crop: 0.3 # the largest share of each side that is cut off
  exposure: 0.0 # the largest change of the input alone, in doublings; for tasks that set exposure
  noise: 0.0 # the largest standard deviation added to the input, for photos that were scaled down
transforms: [] # functions from a sample to a sample, each with a _target_, applied after augment
batch_size: 8 # on a GPU, 32 takes the place of this default
steps_per_epoch: 250
num_workers: 0 # on a GPU, the spare cores, up to 8
cache_dir: null # FLEXNET_CACHE, or else ~/.cache/flexnet
