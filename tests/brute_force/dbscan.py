"""Reference DBSCAN on a full matrix of distances."""

import numpy as np


def find_neighbors(distances, eps, groups=None, times=None, time_eps=None):
    """Return the adjacency matrix. `groups` and `times` are (row values, column values)."""
    is_neighbor = distances <= eps
    if groups is not None:
        is_neighbor &= groups[0][:, None] == groups[1]
    if times is not None:
        is_neighbor &= np.abs(times[0][:, None] - times[1]) <= time_eps
    return is_neighbor


def run_dbscan(distances, is_neighbor, min_samples, weights=None, border="first"):
    """Return the labels and the core mask."""
    weights = np.ones(len(is_neighbor)) if weights is None else weights
    is_core = is_neighbor @ weights >= min_samples - 1e-9
    labels, cluster_count = np.full(len(is_neighbor), -1), 0
    for seed in np.flatnonzero(is_core):
        if labels[seed] != -1:
            continue
        labels[seed], stack = cluster_count, [seed]
        while stack:
            new_members = np.flatnonzero(is_neighbor[stack.pop()] & (labels == -1))
            labels[new_members] = cluster_count
            stack.extend(new_members[is_core[new_members]])
        cluster_count += 1
    if border == "noise":
        labels[~is_core] = -1
    if border == "nearest":
        labels = np.where(
            is_core, labels, find_nearest_core_labels(distances, is_neighbor, labels, is_core)
        )
    return labels, is_core


def find_nearest_core_labels(distances, is_neighbor, labels, is_core):
    core_distances = np.where(is_neighbor & is_core, distances, np.inf)
    return np.where(
        np.isfinite(core_distances.min(axis=1)), labels[core_distances.argmin(axis=1)], -1
    )
