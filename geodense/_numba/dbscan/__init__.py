"""Exact grid-based DBSCAN. `grid.build_grid` indexes the points and `sweeps` clusters them."""
