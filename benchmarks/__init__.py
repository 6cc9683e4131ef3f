"""Speed and memory measurements. Run them from the repository root, with nothing else running."""
