"""Whole objects, each with one class: clouds, meshes and HDF5 files of them."""
