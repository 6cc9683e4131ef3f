"""The table of tasks. Training, scoring, predicting and exporting know tasks only through it."""

from ..training.task_table import TaskEntry, register_task

__all__ = ["TaskEntry", "register_task"]

register_task(
    TaskEntry(
        name="segmentation",
        predictor="flexnet.airborne.delivery:SurveyLabeller",  # a ScanLabeller with `products=`
        settings="flexnet.airborne.settings:SurveyLabelSettings",
        data_settings="flexnet.data.clouds.settings:ScanSettings",
        score="flexnet.tasks.segmentation.scores:score_scans",
        primary_metric="miou",
        formats={
            "miou": ("mIoU, %", ".1f"),
            "category_miou": ("mIoU over categories, %", ".1f"),
            "accuracy": ("Accuracy, %", ".1f"),
            "iou": ("IoU, %", ".1f"),
            "precision": ("Precision, %", ".1f"),
            "recall": ("Recall, %", ".1f"),
            "points": ("Points", ","),
        },
        exports={".onnx": "flexnet.export.scans:export_onnx"},
    )
)
register_task(
    TaskEntry(
        name="classification",
        predictor="flexnet.tasks.classification.classifier:ShapeClassifier",
        settings="flexnet.tasks.classification.settings:ShapeSettings",
        data_settings="flexnet.data.shapes.settings:ShapeDataSettings",
        score="flexnet.tasks.classification.scores:score_shapes",
        primary_metric="accuracy",
        formats={
            "mean_accuracy": ("Mean accuracy over classes, %", ".1f"),
            "confidence": ("Confidence", ".3f"),
            "shapes": ("Shapes", ","),
        },
        exports={".onnx": "flexnet.export.shapes:export_onnx"},
    )
)
register_task(
    TaskEntry(
        name="regression",
        predictor="flexnet.tasks.regression.predictor:ValuePredictor",
        settings="flexnet.inference.settings:PointSettings",
        data_settings="flexnet.data.clouds.settings:ScanSettings",
        score="flexnet.tasks.regression.scores:score_values",
        primary_metric="rmse",
        mode="min",
        formats={
            "rmse": ("RMSE", ".4g"),
            "mae": ("MAE", ".4g"),
            "r2": ("R²", ".4f"),
            "values": ("Values", ","),
        },
        exports={".onnx": "flexnet.export.scans:export_onnx"},
    )
)
register_task(
    TaskEntry(
        name="instances",
        predictor="flexnet.tasks.instances.predictor:ObjectFinder",
        settings="flexnet.tasks.instances.settings:ObjectSettings",
        data_settings="flexnet.data.clouds.settings:ScanSettings",
        score="flexnet.tasks.instances.scores:score_objects",
        primary_metric="f1",
        formats={
            "f1": ("F1", ".3f"),
            "pq": ("Panoptic quality", ".3f"),
            "mean_iou": ("Mean IoU of objects", ".3f"),
            "objects": ("Objects", ","),
        },
    )
)
register_task(
    TaskEntry(
        name="enhancement",
        predictor="flexnet.tasks.enhancement.enhancer:PhotoEnhancer",
        settings="flexnet.tasks.enhancement.settings:PhotoSettings",
        data_settings="flexnet.data.pairs.settings:PairSettings",
        score="flexnet.tasks.enhancement.scores:score_photos",
        primary_metric="psnr",
        formats={
            f"{prefix}{key}": (f"{whose}{title}", digits)
            for prefix, whose in {
                "": "",
                "input_": "Input ",
                "fit_": "Colour fit ",
                "untold_": "Untold ",
            }.items()
            for key, title, digits in [
                ("psnr", "PSNR, dB", ".2f"),
                ("ssim", "SSIM", ".3f"),
                ("ciede2000", "CIEDE2000", ".2f"),
            ]
        },
        exports={
            ".onnx": "flexnet.tasks.enhancement.onnx_export:export_onnx",
            ".cube": "flexnet.tasks.enhancement.cube:export_cube",
            "web": "flexnet.tasks.enhancement.web_export:export_web",
        },
    )
)
