"""Positions and quadrature nodes along straight or great-circle segments."""
