# @package _global_
# Hydra writes nothing of its own for a single run: the commands look after their folders.
hydra:
  run:
    dir: .
  output_subdir: null
  sweep:
    dir: ${oc.select:output_dir,multirun}
  callbacks:
    comparison:
      _target_: flexnet.cli.sweeps.Comparison
