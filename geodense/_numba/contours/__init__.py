"""Contours of a raster: its levels by mass, and polygons by marching squares."""
