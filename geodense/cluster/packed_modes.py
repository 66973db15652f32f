"""The density modes of many groups at once.

The Gauss transform has no groups, and a call per group would be dominated by its fixed cost. So
each group is split into components too far apart to interact, and the components are moved rigidly
to separate cells of a grid, on which one call serves them all.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geodense._numba.dbscan.sweeps import cluster_grid
from geodense.cluster.attractors import DensityModes, compute_typical_density
from geodense.cluster.base import NOISE
from geodense.cluster.grid_index import build_grid_index
from geodense.geometry.metrics import Metric, Sphere
from geodense.inputs.point_set import PointSet
from geodense.typing import FloatArray, IntArray

#: At this distance, the Gaussian is below 1e-31.
_GAP_SIGMAS = 12
#: The number of rows, and of columns, in a grid. A larger one would cost coordinate precision.
_MAX_GRID_SIZE = 512
#: On the sphere, cells lie within 60° of the equator, where a parallel has half its length.
_MAX_LATITUDE = 60.0


class _Batch(NamedTuple):
    modes: DensityModes
    point_indices: IntArray
    #: The working coordinates of the attractors, moved back to their components.
    xy: FloatArray


class PackedModes:
    """The attractors of each group of one or more points, with the interface of `DensityModes`."""

    def __init__(self, points: PointSet, bandwidth: float) -> None:
        self._batches = list(_compute_batches(points, bandwidth))
        densities = np.concatenate([batch.modes.densities for batch in self._batches])
        order = np.argsort(-densities, kind="stable")
        self.densities = densities[order]
        self.xy = np.concatenate([batch.xy for batch in self._batches])[order]
        #: For each batch, the index here of each of its attractors.
        self._attractor_indices = np.split(
            np.argsort(order), np.cumsum([len(batch.xy) for batch in self._batches[:-1]], dtype=int)
        )
        self.point_attractors = np.empty(len(points), np.intp)
        for batch, indices in zip(self._batches, self._attractor_indices, strict=True):
            self.point_attractors[batch.point_indices] = indices[batch.modes.point_attractors]
        weights = np.bincount(self.point_attractors, points.weights, len(order))
        self.weight_fractions = weights / (points.total_weight or 1)
        self.typical_density = compute_typical_density(self.densities, self.weight_fractions)

    def find_components(self, level: float, merge: bool) -> IntArray:
        """Return the densest attractor that each is merged with; `NOISE` if it is below `level`."""
        components = np.empty(len(self.xy), np.intp)
        for batch, indices in zip(self._batches, self._attractor_indices, strict=True):
            components[indices] = np.append(indices, NOISE)[
                batch.modes.find_components(level, merge)
            ]
        return components


def _compute_batches(points: PointSet, bandwidth: float) -> Iterator[_Batch]:
    """Yield the modes of each grid of components. Those of one grid have a similar radius."""
    metric, gap = points.metric, _GAP_SIGMAS * bandwidth
    unweighted = PointSet.from_coordinates(points.xy, metric, groups=points.groups)
    components, _ = cluster_grid(build_grid_index(unweighted, gap), 1, "noise")
    anchors, radii = np.empty((components.max() + 1, 2)), np.zeros(components.max() + 1)
    anchors[components] = points.xy  # any point of the component
    np.maximum.at(
        radii, components, metric.compute_paired_distances(points.xy, anchors[components])
    )
    exponents = np.ceil(np.log2(2 * radii / gap + 1)).astype(int)
    for exponent in np.unique(exponents):
        is_selected = exponents == exponent
        cells = _create_cells(metric, gap * 2.0**exponent, int(is_selected.sum()))
        selected_points = np.flatnonzero(is_selected[components])
        ranks = (np.cumsum(is_selected) - 1)[components[selected_points]]
        order = np.argsort(ranks, kind="stable")
        grid_indices, cell_indices = np.divmod(ranks[order], len(cells))
        for part in np.split(np.arange(len(order)), np.flatnonzero(np.diff(grid_indices)) + 1):
            indices = selected_points[order[part]]
            sources, targets = anchors[components[indices]], cells[cell_indices[part]]
            weights = None if points.weights is None else points.weights[indices]
            moved_xy = _move_rigidly(points.xy[indices], sources, targets, metric)
            modes = DensityModes(
                PointSet.from_coordinates(moved_xy, metric, weights=weights), bandwidth
            )
            members = np.zeros(len(modes.xy), np.intp)
            members[modes.point_attractors] = np.arange(len(indices))
            xy = _move_rigidly(modes.xy, targets[members], sources[members], metric)
            yield _Batch(modes, indices, xy)


def _create_cells(metric: Metric, spacing: float, count: int) -> FloatArray:
    """Return the working coordinates of 1 to about `count` cells, `spacing` or more apart."""
    size, step = min(math.isqrt(count - 1) + 1, _MAX_GRID_SIZE), spacing / metric.scale
    x = y = np.arange(size) * step
    if isinstance(metric, Sphere):
        # Points at 60° whose longitudes differ by d are 2·asin(sin(d/2)/2) apart.
        lon_step = 2 * math.degrees(math.asin(min(2 * math.sin(min(step, math.pi) / 2), 1)))
        column_count = int(360 / lon_step) if step < math.pi / 3 else 1
        x = np.arange(min(size, column_count)) * lon_step - 180
        y = np.degrees(y) - _MAX_LATITUDE
        y = y[y <= _MAX_LATITUDE]
    return np.column_stack([np.tile(x, len(y)), np.repeat(y, len(x))])


def _move_rigidly(
    xy: FloatArray, sources: FloatArray, targets: FloatArray, metric: Metric
) -> FloatArray:
    """Apply to each row of `xy` an isometry that takes that of `sources` to that of `targets`."""
    if not isinstance(metric, Sphere):
        return xy - sources + targets
    x, y, z = metric.to_cartesian(np.column_stack([xy[:, 0] - sources[:, 0], xy[:, 1]]))
    angles = np.radians(targets[:, 1] - sources[:, 1])
    cos, sin = np.cos(angles), np.sin(angles)
    moved_xy = metric.from_cartesian(np.array([x * cos - z * sin, y, x * sin + z * cos]))
    moved_xy[:, 0] = (moved_xy[:, 0] + targets[:, 0] + 180) % 360 - 180
    return moved_xy
