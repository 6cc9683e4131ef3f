"""Semantic segmentation: a class for each point."""
