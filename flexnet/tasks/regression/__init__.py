"""One or several numbers for each point."""
