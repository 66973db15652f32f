"""Metrics, coordinate reference systems, and geometry on the plane and the sphere."""
