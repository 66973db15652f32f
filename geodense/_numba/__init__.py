"""Numba kernels: arrays in, arrays out. No pandas, CRS or files."""
