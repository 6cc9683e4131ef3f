"""What users keep: checkpoints, model files and run folders, and the names in them."""
