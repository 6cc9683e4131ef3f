"""Photo formats."""
