"""What --help prints: examples, and then the choices and settings that the command really has."""

import textwrap
from pathlib import Path

from . import schema

# Installed, the YAML lies inside the package. In a checkout, it lies beside it.
_PACKAGE = Path(__file__).resolve().parent.parent
CONFIGS = next(p for p in (_PACKAGE / "configs", _PACKAGE.parent / "configs") if p.is_dir())
_GROUPS = ("task", "data", "model", "experiment", "trainer", "logger")

USAGE = {
    "train": """
Train a model. Without arguments: segmentation of built-in street scenes.

  flexnet-train task=segmentation data=clouds data.root=scans output_dir=run
  flexnet-train task=classification data=shapes data.root=shapes output_dir=run
  flexnet-train task=regression data.root=scans data.label_field=depth output_dir=run
  flexnet-train task=instances data.root=plots data.instance_field=id output_dir=run
  flexnet-train task=enhancement data=image_pairs data.root=pairs output_dir=run
  flexnet-train experiment=lidarhd data.root=datasets/lidarhd logger=wandb
  flexnet-train resume=run
  flexnet-train init=airborne data=clouds data.root=painted_scans
  flexnet-train --multirun task.lr=0.003,0.01 output_dir=sweep

--config-dir DIR adds your own YAML files. --cfg job prints every setting with its value.
""",
    "eval": """
Score a model, and write metrics.json, scores.csv and report.html.

  flexnet-eval ckpt=run data.root=scans output_dir=report
  flexnet-eval ckpt=run data.root=scans split=val votes=4 trainer=ddp_cpu
  flexnet-eval ckpt=run data.root=pairs brightness=target

It scores the test split, also one that the run set aside, or else the whole folder.
""",
    "predict": """
Run a model on scans, shapes, photos or video. The input is a file, a folder or a quoted pattern.

  flexnet-predict ckpt=airborne input=tiles output=classified products=delivery trees=true
  flexnet-predict ckpt=run input='tiles/*.laz' output=labelled confidence=true keep=[2,9]
  flexnet-predict ckpt=run input=shapes output=classes.csv
  flexnet-predict ckpt=low_light input=photos output=enhanced strength=0.8 trainer=gpu

ckpt= is a ready model, a run's folder, a model file or a checkpoint.
A rerun skips finished files, unless you pass overwrite=true.
""",
    "products": """
Make rasters, footprints, water, contours and a report, from classified points.

  flexnet-products input=classified output=delivery
  flexnet-products input=classified output=delivery resolution=1 contours=0.5 control=points.csv

A rerun makes only what is missing or out of date.
""",
    "export": """
Write a slim model file or an ONNX file; or a photo model for the web, or as the nearest 3D LUT.

  flexnet-export ckpt=run/checkpoints/last.ckpt output=model.safetensors
  flexnet-export ckpt=run output=model.onnx
  flexnet-export ckpt=run output=web format=web
  flexnet-export ckpt=run output=look.cube input=frame.jpg size=33
""",
    "view": """
Show a scan in Open3D, or draw it to a PNG, which needs no display.

  flexnet-view input=labelled.ply
  flexnet-view input=labelled.laz color=error truth=original.laz output=errors.png

  color=  prediction, truth, error, confidence, rgb, height, or a numeric field
  ckpt=   takes class names and merged classes from a checkpoint
""",
    "info": """
List the versions and the kernel backends, and check each backend against the reference.

  flexnet-info
""",
    "download": """
Fetch a public data set, and verify its checksums.

  flexnet-download dataset=lidarhd output=datasets/lidarhd
  flexnet-download dataset=airborne
""",
}


def _wrapped(title: str, text: str) -> str:
    return textwrap.fill(text, 100, initial_indent=f"  {title:<13} ", subsequent_indent=" " * 16)


def _as_typed(name: str, default: object) -> str:
    return f"{name}={'' if default is None else str(default).lower()}"


def usage(command: str, in_full: bool = False) -> str:
    """`in_full`, it explains each setting."""
    lines = [USAGE[command].strip(), ""]
    for group in _GROUPS if command == "train" else ():
        choices = sorted(path.stem for path in (CONFIGS / group).glob("*.yaml"))
        lines.append(_wrapped(f"{group}=", ", ".join(choices)))
    for task, kind in schema.settings_types(command).items():
        typed = {n: _as_typed(n, f.default) for n, f in schema.fields_of(kind, command).items()}
        if in_full:
            explained = schema.explanations(kind)
            lines += [f"For {task}:", *(_wrapped(typed[n], explained[n]) for n in typed), ""]
        else:
            lines.append(_wrapped(task, " ".join(typed.values())))
    if schema.settings_types(command) and not in_full:
        lines += ["", f"flexnet-{command} --help all explains these settings."]
    return "\n".join(lines).strip()
