"""Static maps of a raster."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm, LinearSegmentedColormap, ListedColormap, NoNorm
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from numpy.typing import NDArray

from geodense.inputs.land import LandLike
from geodense.plot import colors, resampling
from geodense.plot.color_ramps import ColorRamp, create_raster_ramp
from geodense.plot.extent import create_lattice, project_bounds
from geodense.plot.legends import FADE_NOTE, RISK_HEADING, create_risk_legend
from geodense.plot.projection import (
    DisplayProjection,
    LonLatProjection,
    PolarProjection,
    create_display_metric,
)
from geodense.plot.static import style
from geodense.plot.static.map_axes import MapContent, get_extent, prepare_map_axes
from geodense.raster.grid import RasterGrid
from geodense.raster.raster import Raster
from geodense.raster.support import MIN_SUPPORT
from geodense.raster.value_kind import ValueKind
from geodense.typing import BoolArray, Bounds, BoundsLike

#: The width and height, in pixels, of a raster that is warped to the display projection.
_WARPED_SIZE = 1200
#: A larger raster exceeds a figure's resolution, and is cropped and downsampled.
_MAX_PIXELS = 2**21


def plot_raster(
    raster: Raster,
    *,
    title: str | None = None,
    bounds: BoundsLike | None = None,
    land: LandLike | None = None,
    legend: bool = True,
    ax: Axes | None = None,
    ramp: ColorRamp | None = None,
) -> Axes:
    """Draw `raster`. See `Raster.plot` for the parameters."""
    is_hurricane_map = raster.value_kind is ValueKind.WIND_SPEED or "min_wind" in raster.tags
    if land is None and is_hurricane_map and raster.crs is not None:
        land = True
    mass_bounds = resampling.compute_mass_bounds(raster)
    content = MapContent.from_bounds(mass_bounds, raster.crs, create_display_metric(raster.crs))
    ax, projection = prepare_map_axes(content, ax=ax, bounds=bounds, land=land, title=title)
    add_raster(ax, projection, raster, color_bar=legend, ramp=ramp)
    if legend and raster.value_kind is ValueKind.RETURN_PERIOD:
        add_return_period_legend(ax)
    return ax


def add_return_period_legend(ax: Axes) -> None:
    """Add a legend of the return period classes beside `ax`."""
    entries = create_risk_legend(colors.RISK_FILLS)
    handles = [Patch(label=label, facecolor=color) for label, color in entries]
    style.add_legend(ax, handles, RISK_HEADING)


def create_color_mapping(ramp: ColorRamp) -> dict[str, Any]:
    """Return the `norm` and `cmap` arguments with which Matplotlib draws values on `ramp`."""
    norm = FuncNorm((ramp.to_positions, ramp.to_values), vmin=ramp.levels[0], vmax=ramp.levels[-1])
    cmap = LinearSegmentedColormap.from_list("density", ramp.colors)
    return {"norm": norm, "cmap": cmap.with_extremes(bad=colors.NO_DATA_FILL)}


def add_raster(
    ax: Axes,
    projection: DisplayProjection,
    raster: Raster,
    *,
    color_bar: bool,
    ramp: ColorRamp | None = None,
) -> None:
    """Draw `raster` under the other artists of `ax`. Return periods never have a color bar."""
    extent, resampled = get_extent(ax), raster
    if raster.values.size > _MAX_PIXELS:
        cropped = resampling.crop_raster(raster, projection, extent)
        resampled = resampling.downsample_raster(cropped, _MAX_PIXELS)
    if (ramp := ramp or create_raster_ramp([raster])) is None:
        cmap: Any = ListedColormap(colors.RISK_FILLS)
        image_options = {"norm": NoNorm(), "interpolation": "nearest", "cmap": cmap}
        classes = colors.classify_return_periods(resampled.values)
        _add_images(ax, projection, resampled.grid, classes, image_options)
        return
    image_options = {**create_color_mapping(ramp), "interpolation_stage": "data"}
    image = _add_images(ax, projection, resampled.grid, resampled.values, image_options)
    if raster.support is not None:
        _fade_unsupported_pixels(ax, projection, replace(raster, values=raster.support))
    if color_bar:
        add_color_bar([ax], image, ramp, [resampled])
    west, south, east, north = project_bounds(projection, raster.grid.bounds, raster.crs)
    if (east - west) * (north - south) > 1.5 * (extent[2] - extent[0]) * (extent[3] - extent[1]):
        style.add_note(ax, "The raster reaches beyond the frame")


def _fade_unsupported_pixels(ax: Axes, projection: DisplayProjection, support: Raster) -> None:
    """Blend each pixel toward the color of missing data, as its `support` falls to 0."""
    if support.values.size > _MAX_PIXELS:
        cropped = resampling.crop_raster(support, projection, get_extent(ax))
        support = resampling.downsample_raster(cropped, _MAX_PIXELS)
    cmap = LinearSegmentedColormap.from_list("fade", [colors.FADE, f"{colors.FADE[:7]}00"])
    _add_images(ax, projection, support.grid, support.values, {"cmap": cmap, "vmin": 0, "vmax": 1})
    if (support.values < MIN_SUPPORT).any():
        style.add_note(ax, FADE_NOTE)


def _add_images(
    ax: Axes,
    projection: DisplayProjection,
    grid: RasterGrid,
    values: NDArray[Any],
    image_options: dict[str, Any],
) -> AxesImage:
    """Draw `values`, warped or repeated every 360° as needed, and return the last image."""
    extent = get_extent(ax)
    image_bounds = [project_bounds(projection, grid.bounds, grid.crs)]
    if isinstance(projection, PolarProjection) or projection.crs != grid.crs:
        values, is_inside = _warp_values(projection, grid, values, extent)
        image_bounds, image_options = [extent], {**image_options, "alpha": is_inside.astype(float)}
    elif isinstance(projection, LonLatProjection):
        west, south, east, north = image_bounds[0]
        image_bounds += [
            (west + shift, south, east + shift, north)
            for shift in (-360, 360)
            if west + shift < extent[2] and east + shift > extent[0]
        ]
    for west, south, east, north in image_bounds:
        image = ax.imshow(
            values,
            extent=(west, east, south, north),
            origin="upper",
            aspect=ax.get_aspect(),
            zorder=-1,
            **image_options,
        )
    return image


def _warp_values(
    projection: DisplayProjection, grid: RasterGrid, values: NDArray[Any], extent: Bounds
) -> tuple[NDArray[Any], BoolArray]:
    """Resample `values` over `extent` by nearest neighbor. Also return the mask of valid pixels."""
    shape = _WARPED_SIZE, _WARPED_SIZE
    inset = np.outer([1, -1], np.subtract(extent[2:], extent[:2])).ravel() / _WARPED_SIZE / 2
    pixel_centers = create_lattice(tuple(extent + inset), *shape)
    positions = resampling.to_pixel_positions(grid, projection, pixel_centers)
    is_inside = resampling.are_inside_grid(grid, positions)
    columns, rows = np.where(is_inside, positions.T, 0).astype(np.intp)
    return values[rows, columns].reshape(shape), is_inside.reshape(shape)


def add_color_bar(
    axes: list[Axes], image: AxesImage, ramp: ColorRamp, rasters: Sequence[Raster]
) -> None:
    """Add one color bar beside `axes`, with an arrow at each end where `rasters` exceed `ramp`."""
    is_clipped_below = any((raster.values < ramp.levels[0]).any() for raster in rasters)
    is_clipped_above = any((raster.values > ramp.levels[-1]).any() for raster in rasters)
    extend = ("neither", "min", "max", "both")[is_clipped_below + 2 * is_clipped_above]
    color_bar = axes[0].figure.colorbar(
        image, ax=axes, extend=extend, aspect=28, shrink=0.85, pad=0.025
    )
    ticks = ramp.compute_ticks()
    color_bar.set_ticks(ticks, labels=[colors.format_number(tick) for tick in ticks])
    color_bar.set_label(rasters[0].unit)
    style.style_axes(color_bar.ax)
