"""Generated land, and the scanner that surveys it."""
