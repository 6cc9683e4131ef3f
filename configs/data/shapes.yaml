# A folder for each class of shapes, or HDF5 files. What is null is worked out, and printed.
_target_: flexnet.data.ShapeData
root: null
files: null # a pattern under root, as in '*_objectdataset.h5'; else all
held_out: 0.1 # the share of each class that becomes val, and test, where no folder has them
folds: null # for cross-validation, into how many parts the shapes of each class of train and val are divided
fold: 0 # the one that is val
columns: null # of text files without a header, as in [id, x, y, z]
units: null # m, ft, us-ft, cm, mm or degrees; else each file's CRS, else metres
up_axis: null # z, and y in HDF5 files
points: null # the most that the network sees of a shape: 1024
voxel_size: null # as a share of a shape's size: 0.045
use_size: null # whether the network is told a shape's size; by default, on a map, or if the classes differ in it
augment: # or false, to have only those in transforms
  turn: null # about the vertical: any, quarter or none; quarter if the shapes lie along the axes
  mirror: true
  stretch: 0.2 # the largest change along each axis
  thin: 0.9 # the largest share of points that is dropped, from half of the samples
transforms: [] # applied after augment, as in [{_target_: flexnet.data.transforms.Jitter}]
batch_size: 32
steps_per_epoch: 400
num_workers: 0 # on a GPU, the spare cores, up to 8
cache_dir: null # FLEXNET_CACHE, or else ~/.cache/flexnet
