"""Coordinate ticks, the polar graticule and the scale bar of a static map."""

import math
from collections.abc import Sequence

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from geodense.geometry.crs import has_lon_lat
from geodense.geometry.metrics import reproject_coordinates
from geodense.plot.colors import FOREGROUND
from geodense.plot.extent import create_lattice
from geodense.plot.projection import (
    DisplayProjection,
    LonLatProjection,
    PolarProjection,
    create_display_metric,
)
from geodense.plot.static.style import LINE_COLOR, NOTE_STYLE, TEXT_HALO
from geodense.typing import Bounds
from geodense.units import Distance

_TICK_STEPS = [1, 2, 5, 10]
#: A map whose scale varies by more than this fraction has no scale bar.
_SCALE_TOLERANCE = 0.1


def add_graticule(ax: Axes, projection: DisplayProjection, extent: Bounds) -> None:
    """Add ticks and axis labels or, on a polar map, meridians and parallels."""
    if isinstance(projection, PolarProjection):
        ax.set(xticks=[], yticks=[])
        _add_polar_graticule(ax, projection, extent)
    elif isinstance(projection, LonLatProjection):
        for axis, hemispheres in (ax.xaxis, "EW"), (ax.yaxis, "NS"):
            axis.set_major_locator(_DegreeLocator())
            axis.set_major_formatter(
                FuncFormatter(lambda value, _, letters=hemispheres: _format_degrees(value, letters))
            )
    elif projection.crs is None:
        ax.set(xlabel="x", ylabel="y")
    else:
        unit = projection.crs.axis_info[0].unit_name
        ax.set(xlabel=f"x ({unit}), {projection.crs.name}", ylabel=f"y ({unit})")
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator(5, steps=_TICK_STEPS))
            axis.set_major_formatter("{x:,.12g}")


def add_scale_bar(ax: Axes, projection: DisplayProjection, extent: Bounds) -> None:
    """Add a scale bar of up to a quarter of the map's width, if the scale is nearly uniform."""
    meters_per_unit = _compute_meters_per_unit(projection, extent)
    if meters_per_unit is None:
        return
    max_length = (extent[2] - extent[0]) * meters_per_unit / 4
    power = 10 ** math.floor(math.log10(max_length))
    length = max(step * power for step in (1, 2, 5) if step == 1 or step * power <= max_length)
    # matplotlib-scalebar has no text halo, and its background box would cover data.
    scale_bar = AnchoredSizeBar(
        ax.transData,
        length / meters_per_unit,
        str(Distance(length)),
        "lower left",
        pad=0.6,
        sep=3,
        color=FOREGROUND,
        frameon=False,
        label_top=True,
        fontproperties={"size": 8},
        zorder=9,
    )
    scale_bar.txt_label.get_children()[0].set_path_effects(TEXT_HALO)
    ax.add_artist(scale_bar)


def _compute_meters_per_unit(projection: DisplayProjection, extent: Bounds) -> float | None:
    """Return the ground length of a unit of x, or None if it is unknown or not uniform."""
    crs = projection.crs
    if crs is None:
        return None
    ellipsoid = crs.get_geod()
    if ellipsoid is None or not has_lon_lat(crs):
        return crs.axis_info[0].unit_conversion_factor
    lon_lat_crs = create_display_metric(crs.geodetic_crs).working_crs
    origins, step = create_lattice(extent, 3, 3), (extent[2] - extent[0]) / 1000
    endpoints = [
        reproject_coordinates(
            projection.unproject_points(np.add(origins, [dx, 0])), crs, lon_lat_crs
        )
        for dx in (0, step)
    ]
    scales = ellipsoid.inv(*np.hstack(endpoints).T)[2] / step
    is_uniform = scales.min() > (1 - _SCALE_TOLERANCE) * scales.max()
    return float(np.median(scales)) if is_uniform else None


class _DegreeLocator(Locator):
    """Ticks at round degrees: multiples of 15, 30 or 60 on a wide map."""

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        low, high = self.axis.get_view_interval()
        tick_count = int(np.clip(self.axis.get_tick_space() * 0.6, 2, 7))
        steps = [1, 1.5, 3, 6, 9, 10] if high - low > 10 * tick_count else _TICK_STEPS
        return MaxNLocator(tick_count, steps=steps).tick_values(low, high)


def _format_degrees(value: float, hemispheres: str) -> str:
    """Format `value` with the letter of its hemisphere; `hemispheres` is "EW" or "NS"."""
    value = round((value + 180) % 360 - 180, 9)
    suffix = "" if value in (0, -180, 180) else hemispheres[int(value < 0)]
    return f"{np.format_float_positional(abs(value), trim='-')}°{suffix}"


def _add_polar_graticule(ax: Axes, projection: PolarProjection, extent: Bounds) -> None:
    """Draw meridians and parallels, each labeled at its last vertex inside `extent`."""
    west, south, east, north = extent
    max_radius = np.hypot(*np.meshgrid([west, east], [south, north])).max()
    min_radius = math.hypot(np.clip(0, west, east), np.clip(0, south, north))
    radii = np.array(MaxNLocator(5, steps=_TICK_STEPS).tick_values(min_radius, max_radius))
    label_area = shapely.box(*extent).buffer(-0.05 * min(east - west, north - south))
    lines = {}
    for lat in projection.pole * (90 - radii[(radii > 0) & (radii < 180)]):
        parallel = np.column_stack([np.arange(-195, 166), np.full(361, lat)])
        lines[_format_degrees(lat, "NS")] = parallel
    latitudes = projection.pole * (90 - np.linspace(min_radius, max_radius, 200))
    for lon in range(-180, 180, 30):
        lines[_format_degrees(lon, "EW")] = np.column_stack([np.full(200, lon), latitudes])
    for label, lon_lat in lines.items():
        xy = projection.project_points(lon_lat)
        ax.add_artist(Line2D(xy[:, 0], xy[:, 1], color=LINE_COLOR, linewidth=0.5, zorder=1))
        for x, y in xy[shapely.contains_xy(label_area, *xy.T)][-1:]:
            ax.text(x, y, label, ha="center", va="center", clip_on=True, **NOTE_STYLE)
