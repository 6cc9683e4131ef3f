"""Scans as training data."""
