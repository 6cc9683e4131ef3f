defaults:
  - csv

wandb:
  _target_: flexnet.report.WandbLogger
  project: flexnet
  entity: null
  name: null # the run folder's name
  offline: null # null: online when logged in, else offline
