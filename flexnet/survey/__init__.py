"""Many files as one place. Nothing here needs torch."""
