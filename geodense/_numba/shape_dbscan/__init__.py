"""DBSCAN on lines and polygons, by the distance between their segments; start at `sweeps`."""
