# A folder of labelled scans. What is null is worked out from the data, and printed.
_target_: flexnet.data.CloudData
root: null
splits: null # patterns under root, as in {train: [a/*.laz], test: [b.laz]}; else by folder name
folds: null # for cross-validation, into how many parts the ground of train and val is divided
fold: 0 # the one that is val
allow_overlap: false # let training see the ground of val and test, as for two dates of one site
label_field: null
label_type: class # or value, which task=regression sets: the field then holds a number to learn
columns: null # of text files without a header, as in [id, x, y, z, label]
classes: null # names, as in [ground, vegetation]; or with their codes, as in {ground: [2], vegetation: [3, 4, 5]}
label_map: null # what each code means: a class, or any of several, as in {2: ground, 1: [car, vegetation]}
output_codes: null # what a class is written as, as in {vegetation: 5}; else the first code that means it alone
sources: null # several folders, each with its root, splits, label_field, label_map and weight
ignore: null # codes that are neither learnt nor scored; for values, the numbers that stand for none
inputs: null # of color, intensity, returns, normals, and the name of any other field
targets: null # numeric fields for regression or a task of your own; without label_field, no classes are read
instance_field: null # for task=instances, each point's object; without label_field, no classes are read
no_instance: null # the ids that mean no object, beside 0 and NaN; else markers such as -1 and 65535
units: null # m, ft, us-ft, cm, mm or degrees, or two as in [us-ft, m]; else each file's CRS, else metres
up_axis: null # z
voxel_size: null # in metres
crop_points: 12288
rare_share: 0.5 # of the crops, those centred on every class alike
input_dropout: 0.15 # how often a crop lacks each input; above 0, a scan may lack one too
augment: # the strengths of the built-in transforms; or false, to have only those in transforms
  rotate: true # about the vertical, and mirror
  scale: 0.3 # the largest change of size, which also changes the density
  stretch: 0.2 # the same for heights alone
  slope: 0.3 # the largest rise per run that is added to the terrain
  thin: 0.6 # the largest share of points that is dropped
  double: 0.0 # the share of crops that get a displaced copy of each point
  jitter: 0.08 # the largest standard deviation of noise, in voxels
  gain: 0.4 # the largest change in the contrast and level of colour and intensity
transforms: [] # applied after augment, as in [{_target_: flexnet.data.transforms.Thin}], or functions of your own
batch_size: 3 # on a GPU, 16 takes the place of this default
steps_per_epoch: 210
num_workers: 0 # on a GPU, the spare cores, up to 8
cache_dir: null # FLEXNET_CACHE, or else ~/.cache/flexnet
