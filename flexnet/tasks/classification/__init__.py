"""A class for each whole shape."""
