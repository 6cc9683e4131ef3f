"""Checks on whole surfaces, after the network: ground is one terrain.

The network judges each point by what is near it. A few points in a crown can fool it, and they
would raise a mound in the terrain. Lengths are in metres.
"""
