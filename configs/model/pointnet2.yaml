# PointNet++, as a baseline. The data supplies in_channels, num_classes and voxel_size.
_target_: flexnet.models.PointNet2
widths: [64, 128, 256, 512]
radius: 2.5 # of the first level's balls, in voxels; it doubles with each level
neighbors: 16
ratio: 0.25 # the share of a level's points that the next one keeps
height_cells: [2, 6, 18] # in voxels
encoder_only: false # leave out the decoder, for a task whose head pools a whole shape
