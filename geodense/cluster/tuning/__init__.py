"""Parameter selection for DBSCAN: k-distances, the sweep and DBCV."""
