"""Planar geometry on an exact orientation test: hulls, validity and points in polygons."""
