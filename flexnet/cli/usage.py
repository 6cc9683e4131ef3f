"""What --help prints."""

_EVERY_KEY = "Add --cfg job to see every setting with its value."

USAGE = {
    "train": f"""
Train a model. Without arguments: segmentation of built-in street scenes.

  flexnet-train task=segmentation data=clouds data.root=scans output_dir=run
  flexnet-train task=enhancement data=image_pairs data.root=pairs output_dir=run
  flexnet-train experiment=lidarhd data.root=datasets/lidarhd logger=wandb
  flexnet-train resume=run
  flexnet-train init=airborne data=clouds data.root=painted_scans
  flexnet-train --multirun task.lr=0.003,0.01 output_dir=sweep

  experiment=  airborne, lidarhd, oakland, s3dis, shapenetpart, semantickitti, toronto3d, dales;
               low_light, lol
  model=       flexconv, flexconv_{{small,large,paper}}, pointnet2;
               hdrnet, hdrnet_{{curves,pointwise,pyramid}}
  trainer=     default, cpu, gpu, ddp, ddp_cpu
  logger=      default (TensorBoard and CSV), wandb, tensorboard, csv
  --config-dir DIR  adds your own YAML files

{_EVERY_KEY}
""",
    "eval": f"""
Score a model, and write metrics.json, scores.csv and report.html.

  flexnet-eval ckpt=run data.root=scans output_dir=report
  flexnet-eval ckpt=run data.root=scans split=val votes=4 trainer=ddp_cpu
  flexnet-eval ckpt=run data.root=pairs brightness=target

It scores the test split, also one that the run set aside, or else the whole folder.
{_EVERY_KEY}
""",
    "predict": f"""
Label scans or enhance photos and video. The input is a file, a folder or a quoted pattern.

  flexnet-predict ckpt=airborne input=tiles output=classified products=delivery
  flexnet-predict ckpt=run input='tiles/*.laz' output=labelled confidence=true keep=[2,9]
  flexnet-predict ckpt=run input=photos output=enhanced strength=0.8
  flexnet-predict ckpt=run input=clip.mp4 output=graded.mp4 exposure=0.5

  ckpt=   airborne (the ready model), a run's folder, its model.safetensors, or a .ckpt file
  Scans   products=FOLDER (see flexnet-products --help) report=FILE.html
          keep=[2,9] height=false confidence=false vegetation_heights=[0.5,2]
          units=m|ft|us-ft|degrees up_axis=z columns=[id,x,y,z] survey=true|false
          crs=EPSG:28992 votes=1 memory_gb=4 tile_points=1500000 overlap=32
  Photos  strength=1 quality=95 brightness=0.45 (the mean of sRGB) or exposure=0 (in stops)
          discard=false (true allows a copy that lacks something, such as a depth map)
  Video   the same, and smoothing=1 crf=18 preset=medium codec=NAME sequence=false
  All     overwrite=false trust=false trainer=cpu|gpu|ddp|ddp_cpu

A rerun skips finished files. {_EVERY_KEY}
""",
    "products": f"""
Make rasters, footprints, water, contours and a report, from classified points.

  flexnet-products input=classified output=delivery
  flexnet-products input=classified output=delivery resolution=1 contours=0.5 control=points.csv

  resolution=, contours=  in metres, or with a unit, as in 2ft
  control=  a CSV file of check points: id,x,y,z and optionally cover
  only=     some of [dtm,dsm,chm,features,report]
  boundary= a file of polygons that the products are clipped to, and must fill
  crs=      of files that have none, as in EPSG:28992
  title=    the survey's name in the report
  Limits    max_rmse=0.1 max_rmse_vegetated=0.5 max_line_rms=0.08 min_density=8 (none by default)

A rerun makes only what is missing or out of date. {_EVERY_KEY}
""",
    "export": """
Write a slim model file, or a photo model as ONNX, for the web, or as the nearest 3D LUT.

  flexnet-export ckpt=run/checkpoints/last.ckpt output=model.safetensors
  flexnet-export ckpt=run output=enhance.onnx
  flexnet-export ckpt=run output=web format=web
  flexnet-export ckpt=run output=look.cube input=frame.jpg size=33
""",
    "view": """
Show a scan in Open3D, or draw it to a PNG, which needs no display.

  flexnet-view input=labelled.ply
  flexnet-view input=labelled.laz color=error truth=original.laz output=errors.png

  color=  prediction, truth, error, confidence, rgb or height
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
