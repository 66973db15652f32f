"""A figure with one small map per raster of a stack."""

import math

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from geodense.errors import InputError, Parameter
from geodense.geometry.bounds import resolve_bounds
from geodense.inputs.land import LandLike
from geodense.plot import colors, resampling
from geodense.plot.color_ramps import ColorRamp
from geodense.plot.projection import create_display_metric, select_projection
from geodense.plot.static.map_axes import MapContent, prepare_map_axes
from geodense.plot.static.rasters import add_color_bar, add_raster, add_return_period_legend
from geodense.typing import BoundsLike
from geodense.units import validate_integer
lazy from geodense.raster.stack import RasterStack

MAX_PANEL_COUNT = 64
#: The geometric mean of a panel's width and height, in inches.
_PANEL_SIZE = 3.0


def plot_small_multiples(
    stack: RasterStack,
    ramp: ColorRamp | None,
    *,
    title: str | None,
    bounds: BoundsLike | None,
    land: LandLike | None,
    legend: bool,
    column_count: int | None,
) -> Figure:
    """Draw `stack`. See `RasterStack.plot` for the parameters."""
    if len(stack) > MAX_PANEL_COUNT:
        raise InputError(
            t"There are {len(stack):,} groups, and a figure holds at most {MAX_PANEL_COUNT}. "
            t"Give {Parameter('by')} fewer distinct values, or plot single groups."
        )
    rasters, metric = list(stack.values()), create_display_metric(stack.crs)
    if bounds is None:
        boxes = np.array([resampling.compute_mass_bounds(raster) for raster in rasters])
        (west, south), (east, north) = boxes[:, :2].min(0).tolist(), boxes[:, 2:].max(0).tolist()
        content = MapContent.from_bounds((west, south, east, north), stack.crs, metric)
    else:
        content = MapContent.from_bounds(resolve_bounds(bounds, metric), metric.working_crs, metric)
    projection = select_projection(content.xy, metric.working_crs)
    west, south, east, north = extent = content.compute_extent(projection)
    height_to_width = (north - south) * projection.compute_aspect(extent) / (east - west)
    elongation = math.sqrt(np.clip(height_to_width, 0.25, 4))
    if column_count is None:
        row_count = max(round(math.sqrt(len(stack) / 1.5) / elongation), 1)
        column_count = math.ceil(len(stack) / row_count)
    column_count = min(validate_integer(column_count, "column_count"), len(stack))
    row_count = math.ceil(len(stack) / column_count)
    width, height = column_count / elongation, row_count * (elongation + 0.1)
    figure_size = _PANEL_SIZE * width + 1.8, _PANEL_SIZE * height + 0.7
    figure, axes = plt.figure(figsize=figure_size, layout="compressed"), []
    for index, (group, raster) in enumerate(stack.items()):
        ax = figure.add_subplot(row_count, column_count, index + 1)
        _, projection = prepare_map_axes(content, ax=ax, bounds=None, land=land, title=str(group))
        add_raster(ax, projection, raster, color_bar=False, ramp=ramp)
        if index % column_count:
            ax.tick_params(labelleft=False)
            ax.set_ylabel("")
        if index + column_count < len(stack):
            ax.tick_params(labelbottom=False)
            ax.set_xlabel("")
        axes.append(ax)
    if legend and ramp is None:
        add_return_period_legend(axes[column_count - 1])
    elif legend and ramp is not None:
        add_color_bar(axes, axes[0].images[-1], ramp, rasters)
    if title:
        figure.suptitle(title, fontsize=12, color=colors.FOREGROUND, parse_math=False)
    return figure
