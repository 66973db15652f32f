"""The exact fraction of each cell of a grid that is inside a window."""

import numpy as np

from geodense.geometry.metrics import Sphere
from geodense.raster.grid import RasterGrid
from geodense.typing import FloatArray
lazy from geodense.density.window import Window

#: A smaller fraction is the rounding error of the cumulative sum.
_MIN_COVERAGE = 1e-9


def compute_cell_coverage(window: Window, grid: RasterGrid) -> FloatArray:
    """Return the covered fraction of each cell of `grid`, which contains all of `window`.

    Each edge is split at the cell boundaries, and each piece adds the signed area to its east.
    """
    (row_count, column_count), edges = grid.shape, window.edges.reshape(-1, 2, 2).copy()
    if isinstance(window.metric, Sphere):
        edges[edges[:, :, 0].mean(axis=1) < grid.west - 1e-9, :, 0] += 360
    positions = (edges - [grid.west, grid.north]) / [grid.pixel_width, -grid.pixel_height]
    starts, steps = positions[:, 0], positions[:, 1] - positions[:, 0]
    all_edges = np.arange(len(edges))
    index_blocks, fraction_blocks = [all_edges] * 2, [np.zeros(len(edges)), np.ones(len(edges))]
    for axis in (0, 1):
        first_lines = np.floor(positions[:, :, axis].min(axis=1)) + 1
        line_counts = (np.ceil(positions[:, :, axis].max(axis=1)) - first_lines).clip(0).astype(int)
        indices = all_edges.repeat(line_counts)
        ranks = np.arange(len(indices)) - (line_counts.cumsum() - line_counts)[indices]
        index_blocks.append(indices)
        lines = first_lines[indices] + ranks
        fraction_blocks.append((lines - starts[indices, axis]) / steps[indices, axis])
    indices, fractions = np.concatenate(index_blocks), np.concatenate(fraction_blocks)
    order = np.lexsort((fractions, indices))
    indices, fractions = indices[order], fractions[order]
    vertices = starts[indices] + fractions[:, None] * steps[indices]
    is_piece = indices[1:] == indices[:-1]
    x, y = ((vertices[1:] + vertices[:-1])[is_piece] / 2).T
    heights = np.diff(vertices[:, 1])[is_piece]
    rows, columns = y.astype(int).clip(0, row_count - 1), x.astype(int).clip(0, column_count - 1)
    offsets = (x - columns).clip(0, 1)
    increments = np.zeros((row_count, column_count + 1))
    np.add.at(increments, (rows, columns), heights * (1 - offsets))
    np.add.at(increments, (rows, columns + 1), heights * offsets)
    coverage = increments.cumsum(axis=1)[:, :-1]
    return np.where(coverage > _MIN_COVERAGE, coverage, 0)
