# For experiment=airborne_map. The data supplies num_classes.
_target_: flexnet.models.MapNet
widths: [32, 32, 64, 80] # on cells of 2, 4, 8 and 16 m
