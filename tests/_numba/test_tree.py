import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial import cKDTree

import geodense as gd
from geodense._numba.kdtree.knn import find_kth_neighbor_rdist
from geodense._numba.kdtree.node_sums import compute_node_sums
from geodense._numba.kdtree.tree import build_tree

#: Enough for the parallel build.
POINT_COUNT = 70_000


def generate_coordinates(kind):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(3, POINT_COUNT))
    return {
        "normal": normal[:2],
        "sphere": normal / np.linalg.norm(normal, axis=0),
        "duplicates": np.round(normal[:2] * 20),
        "one location": np.zeros((2, POINT_COUNT)),
        "adjacent floats": 1 + rng.integers(4, size=(2, POINT_COUNT)) * 2.0**-52,
        "many scales": normal[:2] * 10 ** rng.uniform(-100, 100, POINT_COUNT),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["normal", "sphere", "duplicates", "one location", "adjacent floats", "many scales"]
)
@pytest.mark.parametrize("group_count", [1, 3, 20_000])
@pytest.mark.parametrize("merge_duplicates", [True, False])
def test_large_tree_is_consistent(kind, group_count, merge_duplicates):
    coordinates, groups = generate_coordinates(kind), np.arange(POINT_COUNT) % group_count
    tree, inverse_indices = build_tree(
        coordinates, groups if group_count > 1 else None, merge_duplicates=merge_duplicates
    )
    nodes, unique_count = tree.nodes, len(tree.counts)
    points = np.array([tree.x, tree.y, tree.z])[: len(coordinates), :unique_count]
    assert_array_equal(points[:, inverse_indices], coordinates)
    assert_array_equal(tree.counts, np.bincount(inverse_indices))
    distinct_count = len({*zip(groups.tolist(), *coordinates.tolist(), strict=True)})
    assert unique_count == (distinct_count if merge_duplicates else POINT_COUNT)
    roots = nodes[: tree.root_count]
    assert_array_equal(roots["stop"].searchsorted(inverse_indices, "right"), groups)

    leaves = nodes[tree.leaves]
    assert_array_equal([0, *leaves["stop"]], [*leaves["start"], unique_count])
    parents = np.flatnonzero(nodes["child"])
    assert len(parents) + len(leaves) == len(nodes)
    left, right = nodes[nodes["child"][parents]], nodes[nodes["child"][parents] + 1]
    assert_array_equal([left["parent"], right["parent"]], [parents, parents])
    for axis, values in zip("xyz", points, strict=False):
        for field, ufunc in ((f"{axis}0", np.minimum), (f"{axis}1", np.maximum)):
            assert_array_equal(leaves[field], ufunc.reduceat(values, leaves["start"]))
            assert_array_equal(nodes[field][parents], ufunc(left[field], right[field]))
    sizes = compute_node_sums(tree, np.ones(unique_count))
    assert_array_equal(sizes, nodes["stop"] - nodes["start"])
    ancestors = tree.leaves
    for _ in range(tree.depth):
        ancestors = nodes["parent"][ancestors[ancestors >= 0]]
    assert (ancestors < 0).all()


@pytest.mark.parametrize("kind", ["normal", "sphere", "duplicates"])
@pytest.mark.parametrize("thread_count", [1, 3, 16])
def test_large_tree_finds_the_neighbors_that_scipy_does(kind, thread_count):
    coordinates = generate_coordinates(kind)
    with gd.threads(thread_count):
        tree, inverse_indices = build_tree(coordinates)
        rdists = find_kth_neighbor_rdist(tree, 7)[inverse_indices]
    expected = cKDTree(coordinates.T).query(coordinates.T, [7])[0][:, 0]
    np.testing.assert_allclose(np.sqrt(rdists), expected, rtol=1e-14)


def test_serial_tree_does_not_depend_on_the_point_order():
    coordinates = generate_coordinates("normal")
    tree, _ = build_tree(coordinates, is_serial=True)
    reversed_tree, _ = build_tree(coordinates[:, ::-1].copy(), is_serial=True)
    assert_array_equal(tree.nodes, reversed_tree.nodes)
