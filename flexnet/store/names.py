"""The names by which configs and checkpoints refer to flexnet's own code."""

_EXPORTS = {
    "models": "FlexConvNet MapNet PointNet2 PointHead ShapeHead HDRNet LowLightNet",
    "data": "CloudData S3DIS ShapeNetPart StreetScenes ShapeData "
    "ImagePairs DarkenedPhotos TonedPhotos",
    "data.transforms": "Rotate Stretch Scale Hills Jitter Shift Thin DropInput Recolor",
    "airborne": "AirborneSurveys AirborneMaps MapTraining TreePlots",
    "tasks": "Segmentation Classification Regression Instances Enhancement Checkpoints Progress",
    "report": "CsvLogger TensorBoardLogger WandbLogger",
}
# By class name, the `_target_` that imports it. Its package exports it, wherever its file lies.
TARGETS = {
    name: f"flexnet.{package}.{name}"
    for package, names in _EXPORTS.items()
    for name in names.split()
}
RENAMED = {"flexnet.data.AirborneSurveys": TARGETS["AirborneSurveys"]}  # as earlier files have it
STORED_NAMES = {*TARGETS.values(), *RENAMED}

# What a scan model's file may list as its `stages`, and as its `adapter`.
STAGES = {
    "second_look": "flexnet.tasks.segmentation.second_look:SecondLook",
    "map": "flexnet.airborne.map.stage:MapStage",
    "surfaces": "flexnet.airborne.surfaces.stage:SurfaceChecks",
    "vegetation_tiers": "flexnet.airborne.vegetation_tiers:VegetationTiers",
}
ADAPTERS = {"airborne": "flexnet.airborne.adapter:AirborneAdapter"}


def stored_name(kind: type) -> str:
    """The `_target_` of a class. One from outside flexnet is named by where it is."""
    place = f"{kind.__module__}.{kind.__qualname__}"
    return TARGETS.get(kind.__name__, place) if place.startswith("flexnet.") else place
