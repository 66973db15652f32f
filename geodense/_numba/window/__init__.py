"""Polygonal study areas: rasterization, and the mass of a kernel inside them."""
