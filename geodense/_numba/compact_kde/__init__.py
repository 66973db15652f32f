"""Kernel density on a raster, for the kernels with compact support."""
