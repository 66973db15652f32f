"""The modes of a Gaussian density, the mode that each point converges to, and their merging."""

import numpy as np

from geodense._numba.dbscan.sweeps import cluster_grid
from geodense._numba.gauss_transform.level_sets import merge_attractors
from geodense._numba.gauss_transform.mean_shift import MODE_MERGE_RADIUS, run_mean_shift
from geodense._numba.parallel import parallel_take
from geodense.cluster.base import NOISE
from geodense.cluster.grid_index import build_grid_index
from geodense.density.influence import build_gaussian_sources, compute_influence_at
from geodense.geometry.metrics import Metric
from geodense.inputs.point_set import PointSet
from geodense.typing import FloatArray, IntArray

#: The relative error of a density. One that equals a level within it counts as above the level.
_DENSITY_TOLERANCE = 3e-5
#: Above this σ in radians, 30 km on Earth, mean shift's own densities exceed that error.
_MAX_PLANAR_SIGMA = 0.005


class DensityModes:
    """The attractors of one or more points, in descending order of density.

    Attributes:
        xy: The working coordinates of each attractor.
        densities: The density at each attractor.
        weight_fractions: The fraction of the total weight that converges to each attractor.
        point_attractors: The attractor of each point.
        typical_density: The weighted geometric mean of the points' attractor densities.
    """

    def __init__(self, points: PointSet, bandwidth: float) -> None:
        sources, inverse_indices = build_gaussian_sources(points, bandwidth)
        converged = run_mean_shift(sources, sources.tree)
        xy, densities = points.metric.from_cartesian(converged.coordinates), converged.densities
        if sources.tree.is_spherical and sources.sigma > _MAX_PLANAR_SIGMA:
            densities = compute_influence_at(points, xy, bandwidth)
        representatives, converged_attractors = _deduplicate_modes(
            xy, densities, points.metric, MODE_MERGE_RADIUS * bandwidth
        )
        self._sources, self._converged = sources, converged
        self._converged_attractors = converged_attractors
        self.xy, self.densities = xy[representatives], densities[representatives]

        source_attractors = parallel_take(converged_attractors, converged.endpoint_indices)
        self.point_attractors = parallel_take(source_attractors, inverse_indices)
        fractions = np.bincount(source_attractors, sources.weights) / (sources.weights.sum() or 1)
        self.weight_fractions = fractions
        self.typical_density = compute_typical_density(self.densities, fractions)

    def find_components(self, level: float, merge: bool) -> IntArray:
        """Return the densest attractor that each is merged with; `NOISE` if it is below `level`."""
        level *= 1 - _DENSITY_TOLERANCE
        components = np.where(self.densities >= level, np.arange(len(self.xy)), NOISE)
        if merge and components.max() > 0:
            components[components != NOISE] = merge_attractors(
                self._sources, self._converged, components[self._converged_attractors], level
            )
        return components


def compute_typical_density(densities: FloatArray, weight_fractions: FloatArray) -> float:
    """Return the weighted geometric mean of the attractors' `densities`."""
    has_weight = weight_fractions > 0
    return float(np.exp(np.log(densities[has_weight]) @ weight_fractions[has_weight]))


def _deduplicate_modes(
    xy: FloatArray, densities: FloatArray, metric: Metric, radius: float
) -> tuple[IntArray, IntArray]:
    """Group `xy` by single linkage at `radius`.

    Return the densest member of each group, in descending order, and the group of each point.
    """
    grid = build_grid_index(PointSet.from_coordinates(xy, metric), radius)
    groups, _ = cluster_grid(grid, 1, "noise")
    descending = np.argsort(-densities, kind="stable")
    representatives = descending[np.sort(np.unique(groups[descending], return_index=True)[1])]
    return representatives, np.argsort(groups[representatives])[groups]
