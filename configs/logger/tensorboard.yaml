tensorboard:
  _target_: flexnet.report.TensorBoardLogger
