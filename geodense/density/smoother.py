"""Kernel smoothing with edge correction, for one bandwidth or one per point.

Per-point bandwidths are interpolated between a few *levels*. A point's weight is split between the
two nearest levels, linearly in 1/σ², which preserves its kernel's mass and peak. Each level is then
a sum with one bandwidth, and has one edge correction.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from geodense._numba.kdtree.kernel_functions import Kernel
from geodense.density.choices import EdgeCorrection, KernelName
from geodense.density.influence import (
    Bandwidths,
    compute_influence_at,
    compute_influence_grid,
    compute_leave_one_out_influence,
)
from geodense.density.scales import SCALES, compute_scale_factor, integrate_kernel
from geodense.errors import validate_choice
from geodense.geometry.metrics import Metric
from geodense.inputs.point_set import PointSet
from geodense.raster.grid import RasterGrid
from geodense.typing import DensityScale, FloatArray, IntArray, PolygonsLike
lazy from geodense.density.edge_correction import compute_mass_at, compute_mass_on_grid
lazy from geodense.density.window import Window, resolve_window

#: The logarithm of the ratio between adjacent levels. A Gaussian's error is 8e-4 of its peak.
_LEVEL_STEP = 0.06
#: Up to this many pairs of points, Gaussians at points are summed with their exact bandwidths.
_MAX_EXACT_PAIRS = 10**9


class _Level(NamedTuple):
    sigma: float
    #: The indices of its points.
    indices: IntArray
    #: Those points, with weights that include the scale factor.
    points: PointSet
    #: The σ to sum them with: that of the level, or their exact ones.
    bandwidths: Bandwidths


@dataclass(frozen=True)
class Smoother:
    """The settings that turn points and bandwidths into a density. The points are in `window`."""

    kernel: Kernel = Kernel.GAUSSIAN
    scale: DensityScale = "intensity"
    window: Window | None = None
    edge: EdgeCorrection = "uniform"

    @classmethod
    def from_arguments(
        cls,
        metric: Metric,
        kernel: KernelName,
        scale: DensityScale,
        within: PolygonsLike | None,
        edge: EdgeCorrection,
    ) -> Smoother:
        """Validate these arguments of a public function."""
        validate_choice("scale", scale, SCALES)
        validate_choice("kernel", kernel, get_args(KernelName.__value__))
        validate_choice("edge", edge, get_args(EdgeCorrection.__value__))
        window = None if within is None else resolve_window(within, metric)
        return cls(Kernel(kernel), scale, window, edge)

    def compute_factor(self, metric: Metric, sigma: float, total_weight: float) -> float:
        """Return the factor that converts influence to `scale`."""
        return compute_scale_factor(self.scale, metric, sigma, total_weight, self.kernel)

    def compute_total_mass(self, metric: Metric, sigma: float, total_weight: float) -> float:
        """Return the integral of the density over an unbounded grid, without edge correction."""
        factor = self.compute_factor(metric, sigma, total_weight)
        return factor * integrate_kernel(metric, sigma, self.kernel) * total_weight

    def evaluate_on_grid(
        self, points: PointSet, grid: RasterGrid, bandwidths: Bandwidths
    ) -> NDArray[Any]:
        """Return the density at each pixel; NaN outside the window."""
        if not isinstance(bandwidths, np.ndarray):
            factor = self.compute_factor(points.metric, bandwidths, points.total_weight)
            return self.evaluate_batches_on_grid([points], grid, bandwidths, factor)
        total, is_exact = None, self.kernel is not Kernel.GAUSSIAN
        for level in self._split_into_levels(points, bandwidths, is_exact):
            total = self._sum_on_grid(
                [level.points], grid, level.sigma, level.bandwidths, 1.0, total
            )
        return self._apply_mask(total, grid)

    def evaluate_batches_on_grid(
        self, batches: Iterable[PointSet], grid: RasterGrid, sigma: float, factor: float
    ) -> NDArray[Any]:
        """Return `factor` × the corrected influence of all `batches`; NaN outside the window."""
        return self._apply_mask(self._sum_on_grid(batches, grid, sigma, sigma, factor), grid)

    def evaluate_at(
        self, points: PointSet, xy: FloatArray, bandwidths: Bandwidths, leave_one_out: bool = False
    ) -> FloatArray:
        """Return the density at `xy`, which is in the window. `leave_one_out` needs `points.xy`."""
        if not isinstance(bandwidths, np.ndarray):
            factor = self.compute_factor(points.metric, bandwidths, points.total_weight)
            sources = self._correct_sources(points, bandwidths)
            if leave_one_out:
                sums = compute_leave_one_out_influence(sources, bandwidths, self.kernel)
            else:
                sums = compute_influence_at(sources, xy, bandwidths, self.kernel)
            return self._correct_targets(sums, xy, bandwidths) * factor
        is_exact = self.kernel is not Kernel.GAUSSIAN or len(points) * len(xy) <= _MAX_EXACT_PAIRS
        densities = np.zeros(len(xy))
        for level in self._split_into_levels(points, bandwidths, is_exact):
            sources = self._correct_sources(level.points, level.sigma)
            sums = compute_influence_at(sources, xy, level.bandwidths, self.kernel)
            if leave_one_out:
                sums[level.indices] = compute_leave_one_out_influence(
                    sources, level.bandwidths, self.kernel
                )
            densities += self._correct_targets(sums, xy, level.sigma)
        return densities

    def _sum_on_grid(
        self,
        batches: Iterable[PointSet],
        grid: RasterGrid,
        sigma: float,
        bandwidths: Bandwidths,
        factor: float,
        total: NDArray[Any] | None = None,
    ) -> NDArray[Any] | None:
        """Add the kernels of `bandwidths` to `total`, with the edge correction for `sigma`.

        None stands for a raster of zeros.
        """
        window = self.window if self.edge == "uniform" else None
        values = total if window is None else None
        for batch in batches:
            sources = self._correct_sources(batch, sigma)
            values = compute_influence_grid(sources, grid, bandwidths, factor, self.kernel, values)
        if values is None:
            return total
        if window is not None:
            with np.errstate(over="ignore"):  # outside the window, where the mass is about 0
                values /= compute_mass_on_grid(window, grid, sigma, self.kernel)
            if total is not None:
                values = values.astype(np.result_type(total, values), copy=False)
                values += total
        return values

    def _apply_mask(self, values: NDArray[Any] | None, grid: RasterGrid) -> NDArray[Any]:
        values = np.zeros(grid.shape, np.float32) if values is None else values
        if self.window is not None:
            np.copyto(values, np.nan, where=~self.window.compute_mask(grid))
        return values

    def _correct_sources(self, points: PointSet, sigma: float) -> PointSet:
        if self.window is None or self.edge != "diggle":
            return points
        masses = compute_mass_at(self.window, points.xy, sigma, self.kernel)
        weights = 1.0 if points.weights is None else points.weights
        return replace(points, weights=np.divide(weights, masses, out=masses))

    def _correct_targets(self, sums: FloatArray, xy: FloatArray, sigma: float) -> FloatArray:
        if self.window is None or self.edge != "uniform":
            return sums
        return sums / compute_mass_at(self.window, xy, sigma, self.kernel)

    def _split_into_levels(
        self, points: PointSet, bandwidths: FloatArray, is_exact: bool
    ) -> Iterator[_Level]:
        """Yield the non-empty levels. With `is_exact`, only the edge correction is interpolated."""
        metric, total_weight = points.metric, points.total_weight
        if not len(points):
            return
        low, high = float(bandwidths.min()), float(bandwidths.max())
        sigmas = np.geomspace(low, high, math.ceil(math.log(high / low) / _LEVEL_STEP) + 1)
        areas = np.array([integrate_kernel(metric, sigma, self.kernel) for sigma in sigmas])
        point_areas = np.interp(bandwidths, sigmas, areas / sigmas**2) * bandwidths**2
        weights = np.ones(len(points)) if points.weights is None else points.weights
        unit_mass = self.compute_factor(metric, low, total_weight) * areas[0]
        masses = weights * (point_areas if self.scale == "influence" else unit_mass)
        is_corrected = self.window is not None and self.edge != "none"
        if is_exact and not is_corrected:
            sources = replace(points, weights=masses / point_areas)
            yield _Level(low, np.arange(len(points)), sources, bandwidths)
            return
        positions = np.interp(-(bandwidths**-2), -(sigmas**-2), np.arange(len(sigmas)))
        lower_levels = positions.astype(np.int16)
        order = np.argsort(lower_levels, kind="stable")
        offsets = np.append(0, np.bincount(lower_levels, minlength=len(sigmas)).cumsum())
        for level, sigma in enumerate(sigmas.tolist()):
            indices = order[offsets[max(level - 1, 0)] : offsets[level + 1]]
            if len(indices):
                level_masses = masses[indices] * (1 - np.abs(positions[indices] - level))
                level_weights = level_masses / (point_areas[indices] if is_exact else areas[level])
                xy = points.xy.take(indices, axis=0)
                sources = PointSet.from_coordinates(xy, metric, weights=level_weights)
                yield _Level(sigma, indices, sources, bandwidths[indices] if is_exact else sigma)
