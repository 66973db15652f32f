"""HDBSCAN and DBCV from a full distance matrix, as their papers define them."""

import numpy as np
from scipy.sparse.csgraph import connected_components


def compute_mutual_reachability(distances, core):
    return np.maximum(distances, np.maximum.outer(core, core))


def run_prim(weights):
    """Return the edges of a minimum spanning tree, as two arrays of endpoints."""
    outside, best, parents = (
        np.ones(len(weights), bool),
        weights[0].copy(),
        np.zeros(len(weights), int),
    )
    outside[0] = False
    while outside.any():
        point = np.flatnonzero(outside)[best[outside].argmin()]
        outside[point] = False
        closer = outside & (weights[point] < best)
        best[closer], parents[closer] = weights[point, closer], point
    return np.arange(1, len(weights)), parents[1:]


def run_hdbscan(distances, min_cluster_size, min_samples):
    """Return labels and strengths, by repeatedly removing all the longest edges at once."""
    reachability = compute_mutual_reachability(distances, np.sort(distances)[:, min_samples - 1])
    a, b = run_prim(reachability)
    lengths = reachability[a, b]

    def select_clusters(members, birth_lambda):
        """Return the maximum total stability, and the (members, strengths) that give it."""
        exit_lambdas, remaining, parts = np.zeros(len(reachability)), members, [members]
        while len(parts) == 1:
            remaining = parts[0]
            inside = np.isin(a, remaining) & np.isin(b, remaining)
            longest = lengths[inside].max()
            exit_lambdas[remaining] = lambda_value = 1 / longest if longest else np.inf
            graph = np.zeros(reachability.shape, bool)
            graph[a, b] = inside & (lengths < longest)
            components = connected_components(graph, directed=False)[1]
            parts = [
                remaining[components[remaining] == p]
                for p in np.flatnonzero(np.bincount(components[remaining]) >= min_cluster_size)
            ]
        child_results = [select_clusters(part, lambda_value) for part in parts]
        stability, child_stability = (
            (exit_lambdas[members] - birth_lambda).sum(),
            sum(value for value, _ in child_results),
        )
        if birth_lambda == 0 or child_stability > stability:
            return child_stability, [
                cluster for _, clusters in child_results for cluster in clusters
            ]
        strength = [
            1 if exit_lambda == lambda_value else exit_lambda / lambda_value
            for exit_lambda in exit_lambdas[members]
        ]
        return stability, [(members, strength)]

    labels, strengths = np.full(len(reachability), -1), np.zeros(len(reachability))
    clusters = sorted(
        select_clusters(np.arange(len(reachability)), 0)[1], key=lambda cluster: cluster[0][0]
    )
    for number, (members, strength) in enumerate(clusters):
        labels[members], strengths[members] = number, strength
    return labels, strengths


def compute_dbcv(distances, labels, tie_break_epsilon=1e-9):
    core, internal_nodes, sparseness, sizes = np.zeros(len(labels)), [], [], []
    for label in np.flatnonzero(np.bincount(labels[labels >= 0]) > 1):
        members = np.flatnonzero(labels == label)
        within = distances[np.ix_(members, members)]
        sums = (np.where(within > 0, within, np.inf) ** -2.0).sum(axis=1)
        core[members] = (sums / (len(members) - 1)) ** -0.5 if sums.any() else 0
        unique_points = members[np.unique((within == 0).argmax(axis=1))]
        reachability = compute_mutual_reachability(
            distances[np.ix_(unique_points, unique_points)], core[unique_points]
        )
        a, b = run_prim(
            reachability**2
            + tie_break_epsilon * np.add.outer(core[unique_points] ** 2, core[unique_points] ** 2)
        )
        is_internal = np.bincount(np.concatenate([a, b]), minlength=len(unique_points)) > 1
        is_internal_edge = is_internal[a] & is_internal[b]
        sparseness.append(
            (
                reachability[a, b][is_internal_edge]
                if is_internal_edge.any()
                else reachability[a, b]
            ).max(initial=0)
        )
        internal_nodes.append(unique_points[is_internal] if is_internal.any() else unique_points)
        sizes.append(len(members))
    if len(sizes) < 2:
        return 0
    reachability, score = compute_mutual_reachability(distances, core), 0
    for i, size in enumerate(sizes):
        others = np.concatenate(internal_nodes[:i] + internal_nodes[i + 1 :])
        separation = reachability[np.ix_(internal_nodes[i], others)].min()
        score += size * (separation - sparseness[i]) / (max(separation, sparseness[i]) or 1)
    return score / len(labels)
