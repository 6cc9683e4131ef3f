"""Enhancing photos and video."""
