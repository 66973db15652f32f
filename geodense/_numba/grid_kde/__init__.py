"""Gaussian kernel density estimation on a raster. The entry points are in `influence`."""
