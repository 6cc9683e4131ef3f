"""Labelling the points of scans."""
