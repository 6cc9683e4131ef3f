"""Meshes, as points on their surface.

trimesh reads these formats too, but it misreads files that real tools write: an OBJ with relative
indices or tabs, a concave face, a file that was cut short.
"""
