checkpoints:
  _target_: flexnet.tasks.Checkpoints
progress:
  _target_: flexnet.tasks.Progress
