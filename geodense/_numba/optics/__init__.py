"""OPTICS: the cluster ordering on the k-d tree, and its ξ clusters."""
