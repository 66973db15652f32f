"""Density estimators: kernel density, counts and Gaussian fits."""
