# The data supplies in_channels, num_classes and voxel_size.
_target_: flexnet.models.FlexConvNet
widths: [32, 48, 80, 128]
depths: [1, 1, 2, 2] # blocks on the way down
decoder: flex # one more block for each level on the way up; or mlp, which is cheaper
expansion: 1 # of the MLP inside a block
neighbors: 12
growth: 2.5 # from one level's voxel size to the next
conv: depthwise # or dense
sampling: voxel # or idiss
max_branch: true
drop_path: 0.0
height_cells: [2, 6, 18] # in voxels
terrain_cells: [] # the same for heights above the lowest surface, which hold on slopes
anchored: false # start each column of voxels at its lowest point, so that altitude changes no label
refine: true # label points, not voxels
encoder_only: false # leave out the decoder, for a task whose head pools a whole shape
coarsening: 1.0 # makes the voxels of every level so many times as large; the heights' cells stay
