"""The parametric wind field of storms, and its maximum over time at locations."""
