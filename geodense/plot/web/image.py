"""Serialization of a raster for `scene.js`, as an indexed image with one byte per pixel."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from geodense._numba.parallel import parallel_for
from geodense.plot import colors, legends, resampling
from geodense.plot.color_ramps import ColorRamp, create_raster_ramp
from geodense.plot.extent import create_lattice, project_bounds
from geodense.plot.web.projection import WebProjection, to_world_bounds
from geodense.plot.web.serialization import SceneData
from geodense.raster.grid import RasterGrid
from geodense.raster.raster import Raster
from geodense.raster.support import MAX_OPACITY, MIN_SUPPORT

#: A larger raster is downsampled.
MAX_PIXELS = 40_000_000
#: The page interpolates pixel positions on a lattice with this many nodes per side.
_LATTICE_SIZE = 257
#: The palette has one more entry, for no data.
_RAMP_COLOR_COUNT = 255


def serialize_raster(
    projection: WebProjection, raster: Raster, ramp: ColorRamp | None = None
) -> SceneData:
    """Return a layer's `image` and `notes`, and its `legend` or `colorBar`."""
    resampled = resampling.downsample_raster(raster, MAX_PIXELS)
    factor = round(resampled.grid.pixel_width / raster.grid.pixel_width)
    notes = [f"Each pixel shows the extreme of {factor} × {factor}."] if factor > 1 else []
    image = _serialize_grid(projection, resampled.grid)
    if (ramp := ramp or create_raster_ramp([resampled])) is None:
        entries = legends.create_risk_legend(colors.RISK_FILLS)
        return {
            "image": image | _serialize_return_periods(resampled),
            "notes": notes,
            "legend": {"heading": legends.RISK_HEADING, "entries": entries},
        }
    if raster.support is not None:
        support = resampling.downsample_raster(replace(raster, values=raster.support), MAX_PIXELS)
        image |= _serialize_support(support)
        notes += [legends.FADE_NOTE] if (support.values < MIN_SUPPORT).any() else []
    ticks = [
        (float(ramp.to_positions(tick)), colors.format_number(tick))
        for tick in ramp.compute_ticks()
    ]
    return {
        "image": image | _serialize_densities(resampled, ramp),
        "notes": notes,
        "colorBar": {"heading": raster.unit, "colors": ramp.colors, "ticks": ticks},
    }


def _serialize_grid(projection: WebProjection, grid: RasterGrid) -> SceneData:
    """Return the world bounds of `grid`, and the pixel positions of a lattice over them."""
    bounds = to_world_bounds(projection, project_bounds(projection.display, grid.bounds, grid.crs))
    left, top, right, bottom = bounds
    nodes = create_lattice((left, bottom, right, top), _LATTICE_SIZE, _LATTICE_SIZE)
    positions = resampling.to_pixel_positions(
        grid, projection.display, projection.from_world(nodes)
    )
    return {
        "shape": grid.shape,
        "bounds": bounds,
        "latticeSize": _LATTICE_SIZE,
        "positions": positions.astype(np.float32),
        "columnPeriod": resampling.compute_column_period(grid),
    }


def _serialize_support(support: Raster) -> SceneData:
    opacities = np.nan_to_num(support.values, nan=1) * MAX_OPACITY
    return {
        "opacities": opacities.round().astype(np.uint8),
        "minOpacity": MIN_SUPPORT * MAX_OPACITY,
        "fadeColor": np.array(colors.parse_rgba(colors.FADE), np.uint8),
    }


def _serialize_return_periods(raster: Raster) -> SceneData:
    return {
        "colorIndices": colors.classify_return_periods(raster.values),
        "palette": np.array([colors.parse_rgba(color) for color in colors.RISK_FILLS], np.uint8),
        "texts": [*(f"{label} years" for label in colors.RISK_LABELS), colors.NOT_COVERED_LABEL],
    }


def _serialize_densities(raster: Raster, ramp: ColorRamp) -> SceneData:
    """Quantize the values along `ramp`. Values outside its range are also stored exactly."""
    values = raster.values.ravel()
    color_indices = np.empty(len(values), np.uint8)
    max_index = _RAMP_COLOR_COUNT - 1

    def quantize_values(start: int, stop: int) -> None:
        positions = ramp.to_positions(values[start:stop]) * max_index + 0.5
        color_indices[start:stop] = np.nan_to_num(positions, copy=False, nan=_RAMP_COLOR_COUNT)

    parallel_for(quantize_values, len(values), min_chunk_size=100_000)
    steps, stops = np.linspace(0, 1, _RAMP_COLOR_COUNT), np.linspace(0, 1, len(ramp.colors))
    channels = np.transpose([colors.parse_rgba(color) for color in ramp.colors])
    palette = np.transpose([np.interp(steps, stops, channel) for channel in channels])
    bin_edges = ramp.to_values((np.arange(_RAMP_COLOR_COUNT + 1) - 0.5) / max_index)
    bins = pairwise(map(colors.format_number, bin_edges))
    clipped = np.flatnonzero((values < ramp.levels[0]) | (values > ramp.levels[-1]))
    return {
        "colorIndices": color_indices,
        "palette": np.array([*palette.round(), colors.parse_rgba(colors.NO_DATA_FILL)], np.uint8),
        "texts": [*(f"{low} to {high} {raster.unit}" for low, high in bins), "no data"],
        "clipped": {"indices": clipped.astype(np.uint32), "values": values[clipped].astype(float)},
    }
