csv:
  _target_: flexnet.report.CsvLogger
