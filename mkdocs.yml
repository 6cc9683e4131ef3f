site_name: flexnet
site_description: Deep learning on point clouds and photos
site_dir: build/site
use_directory_urls: false # so that the site also opens straight from the disk
strict: true
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
hooks: [scripts/site_hooks.py]

theme:
  name: material
  font: false # which would be fetched from Google
  features: [navigation.sections, toc.integrate, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            docstring_section_style: list
            docstring_options: {returns_multiple_items: false}
            filters: ["!^_", "^__call__$"]

nav:
  - Start: index.md
  - Guides:
      - A delivery: guides/delivery.md
      - Airborne surveys: guides/airborne.md
      - Trees: guides/trees.md
      - Your own scans: guides/scans.md
      - Shapes: guides/shapes.md
      - Values: guides/values.md
      - Your own objects: guides/objects.md
      - Point models in ONNX: guides/onnx.md
      - Photos and video: guides/photos.md
      - From Python: guides/python.md
      - Other people's code: guides/other_code.md
      - Your own parts: guides/extending.md
      - Studies: guides/studies.md
      - Scaling out: guides/scaling.md
  - Reference:
      - Glossary: glossary.md
      - Configuration: reference/configuration.md
      - Runs and model files: reference/runs.md
      - Products: reference/products.md
      - File formats: reference/formats.md
      - The airborne model: flexnet/pretrained/airborne.md
      - The model of trees: flexnet/pretrained/trees.md
      - The low-light model: flexnet/pretrained/low_light.md
      - Scores: reference/scores.md
      - Benchmarks: reference/benchmarks.md
      - CUDA: reference/gpu.md
      - Data sets:
          - Overview: datasets/README.md
          - datasets/airborne.md
          - datasets/lidarhd.md
          - datasets/oakland.md
          - datasets/modelnet40.md
          - datasets/trees.md
          - datasets/lol.md
          - datasets/s3dis.md
          - datasets/shapenetpart.md
          - datasets/semantickitti.md
          - datasets/toronto3d.md
          - datasets/dales.md
      - Changelog: CHANGELOG.md
  - Ops:
      - Overview: reference/ops/index.md
      - reference/ops/knn.md
      - reference/ops/graphs.md
      - reference/ops/flex_conv.md
      - reference/ops/bilateral.md
      - reference/ops/conv2d.md
  - API:
      - api/models.md
      - api/products.md
      - api/training.md
      - api/transforms.md
      - api/files.md
      - api/ops.md
  - Development:
      - Architecture: architecture.md
      - Contributing: contributing.md
