defaults:
  - default

accelerator: gpu
devices: auto
