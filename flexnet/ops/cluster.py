"""torch_cluster's functions, for a program that changes only its import."""

from .drop_ins.torch_cluster import fps, grid_cluster, knn, knn_graph, nearest, radius, radius_graph

__all__ = ["fps", "grid_cluster", "knn", "knn_graph", "nearest", "radius", "radius_graph"]
