"""Histograms: of points in the cells of a grid, and of their longitudes."""
