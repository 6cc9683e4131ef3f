"""The names under which configs and checkpoints store flexnet's classes.

A name never changes. When a class moves, only its place on the right does.
"""

_PLACES = {
    "flexnet.models.FlexConvNet": "flexnet.models.flexconv",
    "flexnet.models.HDRNet": "flexnet.models.hdrnet",
    "flexnet.models.LowLightNet": "flexnet.models.low_light",
    "flexnet.models.PointNet2": "flexnet.models.pointnet2",
    "flexnet.data.AirborneSurveys": "flexnet.data.airborne.module",
    "flexnet.data.CloudData": "flexnet.data.scans.module",
    "flexnet.data.DarkenedPhotos": "flexnet.data.pairs.darkened",
    "flexnet.data.ImagePairs": "flexnet.data.pairs.module",
    "flexnet.data.S3DIS": "flexnet.data.scans.layouts",
    "flexnet.data.ShapeNetPart": "flexnet.data.scans.layouts",
    "flexnet.data.StreetScenes": "flexnet.data.scans.streets",
    "flexnet.data.TonedPhotos": "flexnet.data.pairs.toned",
    "flexnet.tasks.Enhancement": "flexnet.tasks.enhancement.module",
    "flexnet.tasks.Segmentation": "flexnet.tasks.segmentation.module",
    "flexnet.tasks.Checkpoints": "flexnet.training.callbacks",
    "flexnet.tasks.Progress": "flexnet.training.callbacks",
    "flexnet.report.CsvLogger": "flexnet.report.loggers",
    "flexnet.report.TensorBoardLogger": "flexnet.report.loggers",
    "flexnet.report.WandbLogger": "flexnet.report.wandb_logger",
}
# From each stored name to the name that imports its class.
STORED_NAMES = {name: f"{place}.{name.rpartition('.')[2]}" for name, place in _PLACES.items()}


def stored_name(kind: type) -> str:
    """The `_target_` of a class. One from outside flexnet is named by where it is."""
    place = f"{kind.__module__}.{kind.__qualname__}"
    return next((name for name, known in STORED_NAMES.items() if known == place), place)
