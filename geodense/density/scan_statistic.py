"""The scan statistic: at each pixel, the score of the smoothed cases against a null model."""

import math
from itertools import batched
from typing import NamedTuple

import numpy as np

from geodense._numba.parallel import parallel_map, threads
from geodense._numba.scan.scores import compute_max_score, compute_scores
from geodense.density.influence import compute_influence_grid
from geodense.density.null_models import NullModel
from geodense.inputs.point_set import PointSet
from geodense.raster.grid import RasterGrid
from geodense.typing import BoolArray, Float32Array, FloatArray

#: The mean of the kernel over the mean of its square, in a uniform field. Far from every location
#: the ratio grows without bound, which would extend a hot spot over the empty area around it.
_MAX_PRECISION = 2.0
#: Pixels are tested only where the null model's cells have this influence: one cell at 3σ.
_MIN_CELL_INFLUENCE = 0.01
#: This bounds the memory of the task queue.
_BATCH_SIZE = 256


class ScanStatistic(NamedTuple):
    """The moments of the null model on `grid`."""

    grid: RasterGrid
    sigma: float
    #: The expected influence of the cases.
    expected: Float32Array
    #: The mean over the variance of the influence, or 0 at a pixel that is not tested.
    precision: Float32Array

    def smooth_points(self, points: PointSet) -> Float32Array:
        """Return the influence of `points`."""
        return _smooth_points(points, self.grid, self.sigma)

    def compute_scores(self, influence: Float32Array) -> FloatArray:
        """Return the score of `influence` at each pixel. It is 0 unless there is an excess."""
        scores = np.empty(self.grid.shape)
        expected, precision = self.expected.ravel(), self.precision.ravel()
        compute_scores(influence.ravel(), expected, precision, scores.ravel())
        return scores


def create_scan_statistic(
    null: NullModel, grid: RasterGrid, sigma: float, mask: BoolArray | None
) -> ScanStatistic:
    """Return the statistic for `null` at the pixels of `grid` that are in `mask`."""
    total_weight, total_squared_weight = float(null.case_count), float(null.case_count)
    if null.marks is not None:
        total_weight, total_squared_weight = null.marks.sum(), (null.marks**2).sum()
    sources = null.create_points(null.centers, null.probabilities * total_weight)
    expected = _smooth_points(sources, grid, sigma)
    # The square of a Gaussian kernel is one with σ/√2.
    second_moments = _smooth_points(sources, grid, sigma / math.sqrt(2))
    support = _smooth_points(null.create_points(null.centers, None), grid, sigma)
    is_tested = (support >= _MIN_CELL_INFLUENCE) & (expected > 0) & (True if mask is None else mask)
    ratios = expected / np.maximum(second_moments, expected / _MAX_PRECISION).clip(1e-30)
    precision = ratios * is_tested * (total_weight / total_squared_weight)
    return ScanStatistic(grid, sigma, expected, precision.astype(np.float32))


def simulate_max_scores(
    null: NullModel, statistic: ScanStatistic, simulation_count: int, seed: int
) -> FloatArray:
    """Return the sorted maximum scores of simulations. Each has its own random stream."""
    max_scores = np.empty(simulation_count)
    expected, precision = statistic.expected.ravel(), statistic.precision.ravel()

    def simulate_sample(index: int) -> None:
        with threads(1):
            cases = null.draw_cases(np.random.default_rng([seed, index]))
            influence = statistic.smooth_points(cases).ravel()
        max_scores[index] = compute_max_score(influence, expected, precision)

    for indices in batched(range(simulation_count), _BATCH_SIZE, strict=False):
        parallel_map(simulate_sample, indices)
    return np.sort(max_scores)


def _smooth_points(points: PointSet, grid: RasterGrid, sigma: float) -> Float32Array:
    return compute_influence_grid(points, grid, sigma).astype(np.float32, copy=False)
