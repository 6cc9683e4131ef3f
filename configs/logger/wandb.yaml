defaults:
  - csv

wandb:
  _target_: flexnet.report.WandbLogger
  project: flexnet
  entity: null
  name: null # the run folder's name
  group: null # in a sweep, one for all its runs
  offline: null # null: online when logged in, else offline
