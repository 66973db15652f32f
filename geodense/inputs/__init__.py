"""Validation of user input: points, trajectories and polygons."""
