import numpy as np
import pytest

import geodense as gd
from geodense._numba.kdtree.queries import query_nearest
from geodense._numba.kdtree.tree import build_tree
from tests._numba.cartesian_points import create_sources_and_queries
from tests.brute_force.point_sets import KINDS

TREE_OPTIONS = {
    "merged": {},
    "unmerged": {"merge_duplicates": False},
    "one leaf": {"min_split_diagonal": np.inf},
}


def compute_rdists(tree, queries):
    """Return the rdist from every query to every unique point, by brute force."""
    points = np.array([tree.x, tree.y, tree.z])[: len(queries), : len(tree.counts)]
    return ((queries[:, :, None] - points[:, None]) ** 2).sum(axis=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", TREE_OPTIONS.values(), ids=TREE_OPTIONS)
def test_query_nearest_matches_brute_force(kind, options):
    sources, queries = create_sources_and_queries(kind)
    tree, _ = build_tree(sources, **options)
    expected = compute_rdists(tree, queries)
    for k in (1, 2, 17, len(tree.counts)):
        indices, rdists = query_nearest(tree, queries, k)
        np.testing.assert_array_equal(rdists, np.sort(expected)[:, :k])
        np.testing.assert_array_equal(rdists, np.take_along_axis(expected, indices, axis=1))
        assert np.all(np.diff(np.sort(indices), prepend=-1) > 0)


def test_queries_are_independent_of_thread_count():
    rng = np.random.default_rng(0)
    tree, _ = build_tree(rng.integers(20, size=(2, 300)).astype(float))
    queries = rng.integers(40, size=(2, 4000)) / 2
    with gd.threads(1):
        expected = query_nearest(tree, queries, 6)
    with gd.threads(4):
        np.testing.assert_array_equal(query_nearest(tree, queries, 6), expected)


def test_unmerged_neighbors_map_to_input_indices():
    sources, _ = create_sources_and_queries("blobs")
    tree, inverse_indices = build_tree(sources, merge_duplicates=False)
    neighbors = query_nearest(tree, sources, 1).indices[:, 0]
    np.testing.assert_array_equal(np.argsort(inverse_indices)[neighbors], range(sources.shape[1]))


def test_queries_return_empty_results():
    tree, _ = build_tree(np.zeros((2, 1)))
    assert query_nearest(tree, np.empty((2, 0)), 1).indices.shape == (0, 1)


@pytest.mark.parametrize("k", [0, 2])
def test_query_nearest_rejects_k_out_of_range(k):
    tree, _ = build_tree(np.zeros((2, 5)))
    with pytest.raises(ValueError, match=f"k={k} must be between 1 and the unique point count 1"):
        query_nearest(tree, np.zeros((2, 1)), k)


def test_queries_reject_grouped_tree_and_wrong_shape():
    points = np.eye(2)
    with pytest.raises(ValueError, match="several groups"):
        query_nearest(build_tree(points, np.arange(2))[0], points, 1)
    with pytest.raises(ValueError, match=r"shape \(2, m\); got \(3, 3\)"):
        query_nearest(build_tree(points)[0], np.eye(3), 1)
