"""The null hypotheses of `find_hot_spots`, as random weights on the cells of a grid.

Observed and simulated points are binned alike, so binning does not bias the test, and a simulation
costs at most one draw per cell, however many points there are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.spatial import KDTree

from geodense._numba.parallel import get_thread_count
from geodense._numba.scan.sampling import invert_distribution
from geodense.density.cell_coverage import compute_cell_coverage
from geodense.geometry.metrics import Metric, Sphere
from geodense.inputs.point_set import PointSet
from geodense.raster.grid import RasterGrid
from geodense.typing import FloatArray, IntArray
lazy from geodense.density.window import Window

#: Up to this many cases per cell, it is faster to draw each case than each cell's count.
_MAX_CASES_PER_CELL = 4


@dataclass(frozen=True, eq=False)
class NullModel:
    """A distribution of `case_count` cases over the cells of `grid`."""

    grid: RasterGrid
    metric: Metric
    #: The flat indices of the cells in which a case can be.
    cells: IntArray
    #: Each cell's area or population or, for random labeling, its number of locations.
    sizes: FloatArray
    case_count: int
    #: The weight of each case, which moves with it.
    marks: FloatArray | None = None
    #: Whether cases are drawn without replacement.
    is_labeling: bool = False

    @cached_property
    def probabilities(self) -> FloatArray:
        return self.sizes / self.sizes.sum()

    @cached_property
    def centers(self) -> FloatArray:
        return compute_cell_centers(self.grid, self.cells)

    def draw_cases(self, rng: np.random.Generator) -> PointSet:
        """Return one simulation, as points at cell centers."""
        if self.case_count <= _MAX_CASES_PER_CELL * len(self.cells):
            xy = self.centers.take(self._draw_cell_indices(rng), axis=0)
            return self.create_points(xy, self.marks)
        if self.is_labeling:
            counts = rng.multivariate_hypergeometric(self.sizes.astype(np.int64), self.case_count)
        else:
            counts = rng.multinomial(self.case_count, self.probabilities)
        weights = counts.astype(float)
        if self.marks is not None:
            cell_indices = np.arange(len(counts)).repeat(counts)
            weights = np.bincount(cell_indices, rng.permutation(self.marks), len(counts))
        return self.create_points(self.centers, weights)

    def create_points(self, xy: FloatArray, weights: FloatArray | None) -> PointSet:
        """Wrap `xy`, which are on the grid, without a pass to compute their bounds."""
        return PointSet(self.metric, xy, self.grid.bounds, len(xy), weights=weights)

    def _draw_cell_indices(self, rng: np.random.Generator) -> IntArray:
        if self.is_labeling:
            return rng.choice(self._location_cells, self.case_count, replace=False)
        indices = np.empty(self.case_count, np.intp)
        invert_distribution(*self._inversion_tables, rng.random(self.case_count), indices)
        return indices

    @cached_property
    def _inversion_tables(self) -> tuple[FloatArray, IntArray]:
        cumulative = self.sizes.cumsum()
        cumulative /= cumulative[-1]
        quantiles = np.arange(len(cumulative)) / len(cumulative)
        return cumulative, cumulative.searchsorted(quantiles, "right")

    @cached_property
    def _location_cells(self) -> IntArray:
        return np.arange(len(self.cells)).repeat(self.sizes.astype(np.intp))


def create_uniform_null(cases: PointSet, window: Window, grid: RasterGrid) -> NullModel:
    """Return the model in which each case is uniform by area in `window`."""
    areas = compute_cell_coverage(window, grid)
    if isinstance(cases.metric, Sphere):
        areas *= np.cos(np.radians(grid.y_centers))[:, None]
    cells = np.flatnonzero(areas)
    return NullModel(grid, cases.metric, cells, areas.ravel()[cells], len(cases), cases.weights)


def create_labeling_null(cases: PointSet, controls: PointSet, grid: RasterGrid) -> NullModel:
    """Return the model in which the cases are a random subset of all the locations."""
    indices = np.concatenate([find_cells(points, grid) for points in (cases, controls)])
    cells, sizes = np.unique(indices, return_counts=True)
    return NullModel(
        grid, cases.metric, cells, sizes.astype(float), len(cases), cases.weights, is_labeling=True
    )


def create_population_null(cases: PointSet, population: PointSet, grid: RasterGrid) -> NullModel:
    """Return the model in which each unit of the cases' weight falls in proportion to weight."""
    cells, sizes = sum_by_cell(population, grid)
    return NullModel(grid, cases.metric, cells, sizes, round(cases.total_weight))


def snap_to_nearest(cases: PointSet, centroids: PointSet) -> PointSet:
    """Move each case to its nearest centroid, since simulated cases occur only at centroids."""
    tree = KDTree(centroids.metric.to_cartesian(centroids.xy).T)
    indices = tree.query(cases.metric.to_cartesian(cases.xy).T, workers=get_thread_count())[1]
    return PointSet.from_coordinates(centroids.xy[indices], cases.metric, weights=cases.weights)


def sum_by_cell(points: PointSet, grid: RasterGrid) -> tuple[IntArray, FloatArray]:
    """Return the flat indices of the cells with weight, and their total weights."""
    totals = np.bincount(find_cells(points, grid), points.weights)
    cells = np.flatnonzero(totals)
    return cells, totals[cells].astype(float)


def find_cells(points: PointSet, grid: RasterGrid) -> IntArray:
    """Return the flat index of the cell of each of `points`, which are all on `grid`."""
    offsets = points.xy[:, 0] - grid.west
    if isinstance(points.metric, Sphere):
        offsets = (offsets + 1e-9) % 360
    columns = (offsets / grid.pixel_width).astype(np.intp).clip(0, grid.shape[1] - 1)
    rows = ((grid.north - points.xy[:, 1]) / grid.pixel_height).astype(np.intp)
    return rows.clip(0, grid.shape[0] - 1) * grid.shape[1] + columns


def compute_cell_centers(grid: RasterGrid, cells: IntArray) -> FloatArray:
    """Return the coordinates (n, 2) of the centers of `cells`, which are flat indices."""
    rows, columns = np.divmod(cells, grid.shape[1])
    return np.column_stack([grid.x_centers[columns], grid.y_centers[rows]])
