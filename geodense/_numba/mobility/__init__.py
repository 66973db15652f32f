"""Kernels for GPS tracks: sorting, speeds, stays and visits."""
