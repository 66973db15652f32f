"""Source and query points in the Cartesian coordinates that the k-d tree takes."""

import numpy as np

from tests.brute_force.point_sets import generate_point_set


def create_sources_and_queries(kind):
    """Return a point set, and queries: a second sample, plus 50 of the sources."""
    xy, metric = generate_point_set(kind)
    query_xy = np.concatenate([generate_point_set(kind, seed=1)[0], xy[:50]])
    return to_cartesian(xy, metric), to_cartesian(query_xy, metric)


def to_cartesian(xy, metric):
    if metric == "projected":
        return xy.T.copy()
    lon, lat = np.radians(xy.T)
    return np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
