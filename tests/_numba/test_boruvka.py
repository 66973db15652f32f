import numpy as np
import pytest

import geodense as gd
from geodense._numba.kdtree.boruvka import compute_spanning_forest
from geodense._numba.kdtree.knn import find_kth_neighbor_rdist
from geodense._numba.kdtree.tree import build_tree
from geodense._numba.kdtree.weighted_knn import find_core_rdists
from tests.brute_force import hierarchy
from tests.brute_force.point_sets import generate_point_set


@pytest.mark.parametrize("kind", ["blobs", "repeats", "lattice", "line", "many scales"])
@pytest.mark.parametrize("group_count", [1, 4])
def test_spanning_forest_matches_prim_in_each_group(kind, group_count):
    xy, _ = generate_point_set(kind)
    groups = np.arange(len(xy)) % group_count
    tree, inverse_indices = build_tree(xy.T.copy(), groups)
    core_rdists = find_kth_neighbor_rdist(tree, 4)
    edges = compute_spanning_forest(tree, core_rdists)
    for group in range(group_count):
        members = np.unique(inverse_indices[groups == group])
        x, y = tree.x[members], tree.y[members]
        rdists = np.subtract.outer(x, x) ** 2 + np.subtract.outer(y, y) ** 2
        reachability = hierarchy.compute_mutual_reachability(rdists, core_rdists[members])
        is_in_group = np.isin(edges.sources, members) & np.isin(edges.targets, members)
        expected = np.sort(reachability[hierarchy.run_prim(reachability)])
        np.testing.assert_array_equal(np.sort(edges.weights[is_in_group]), expected)


def generate_separated_curves(kind, count, is_spherical=False):
    """Return the coordinates of two point sets, each in large subtrees, with many near ties."""
    angles = np.arange(count // 2) * (4 * np.pi / count)
    ring = np.array([np.cos(angles), np.sin(angles)])
    line = np.array([angles, angles])
    core = np.random.default_rng(0).normal(0, 1e-6, ring.shape)
    lattice = np.array(np.divmod(np.arange(count // 2), 30), float)
    coordinates = np.hstack(
        {
            "ring around a core": (ring, core),
            "concentric rings": (ring, ring / 100),
            "rings far from the origin": (ring + 1e9, ring / 2 + 1e9),
            "tiny rings": (ring * 1e-155, ring * 1e-156),
            "parallel lines": (line, line + np.array([[2], [-2]])),
            "lattices": (lattice, lattice + np.array([[0], [100]])),
        }[kind]
    )
    if is_spherical:
        coordinates = np.vstack([coordinates, np.full(count, 5.0)])
        coordinates /= np.linalg.norm(coordinates, axis=0)
    return coordinates


SEPARATED_KINDS = [
    "ring around a core",
    "concentric rings",
    "rings far from the origin",
    "tiny rings",
    "parallel lines",
    "lattices",
]


@pytest.mark.parametrize("kind", SEPARATED_KINDS)
@pytest.mark.parametrize("is_spherical", [False, True])
def test_dual_tree_search_matches_prim(kind, is_spherical):
    coordinates = generate_separated_curves(kind, 2000, is_spherical)
    tree, _ = build_tree(coordinates)
    core_rdists = find_kth_neighbor_rdist(tree, 4)
    axes = (axis[: len(core_rdists)] for axis in (tree.x, tree.y, tree.z))
    rdists = sum(np.subtract.outer(axis, axis) ** 2 for axis in axes)
    reachability = hierarchy.compute_mutual_reachability(rdists, core_rdists)
    expected = np.sort(reachability[hierarchy.run_prim(reachability)])
    edges = compute_spanning_forest(tree, core_rdists)
    np.testing.assert_array_equal(np.sort(edges.weights), expected)
    np.testing.assert_array_equal(reachability[edges.sources, edges.targets], edges.weights)


@pytest.mark.parametrize("kind", ["ring around a core", "lattices"])
def test_tied_edges_do_not_depend_on_the_thread_count(kind):
    tree, _ = build_tree(generate_separated_curves(kind, 120_000))
    core_rdists, forests = find_kth_neighbor_rdist(tree, 4), []
    for thread_count in (1, 3, 16):
        with gd.threads(thread_count):
            forests.append(compute_spanning_forest(tree, core_rdists))
    np.testing.assert_array_equal(forests[1:], [forests[0]] * 2)


@pytest.mark.parametrize("kind", SEPARATED_KINDS)
@pytest.mark.parametrize("is_spherical", [False, True])
def test_core_rdists_of_distant_zero_weights_match_brute_force(kind, is_spherical):
    coordinates = generate_separated_curves(kind, 2000, is_spherical)
    tree, inverse_indices = build_tree(coordinates)
    weights = np.bincount(inverse_indices, np.arange(2000) < 1000)
    rdists = sum(np.subtract.outer(axis, axis[:1000]) ** 2 for axis in coordinates)
    actual = find_core_rdists(tree, weights, 4)[inverse_indices]
    np.testing.assert_array_equal(actual, np.sort(rdists)[:, 3])


@pytest.mark.parametrize("core_sigma", [1e-15, 1e-9, 1e-3, 0.5, 30])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e6), (1e-90, 0), (1e140, 0)])
@pytest.mark.parametrize(("aspect_ratio", "thread_count"), [(1, 1), (1, 16), (1.001, 3)])
def test_core_rdists_inside_a_ring_match_brute_force(
    core_sigma, scale, offset, aspect_ratio, thread_count
):
    angles = np.arange(3000) * (2 * np.pi / 3000)
    ring = np.array([aspect_ratio * np.cos(angles), np.sin(angles)])
    core = np.random.default_rng(0).normal(0, core_sigma, (2, 300))
    coordinates = np.hstack([ring, core]) * scale + offset
    tree, inverse_indices = build_tree(coordinates)
    weights = np.bincount(inverse_indices, np.arange(3300) < 3000)
    with gd.threads(thread_count):
        actual = find_core_rdists(tree, weights, 4)[inverse_indices[3000:]]
    rdists = sum(np.subtract.outer(axis[3000:], axis[:3000]) ** 2 for axis in coordinates)
    np.testing.assert_array_equal(actual, np.sort(rdists)[:, 3])
