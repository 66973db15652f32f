"""The extent, markers and annotations that maps of hurricane risk and of winds share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from geodense.geometry.crs import LON_LAT
from geodense.plot import colors
from geodense.plot.extent import compute_display_extent, pad_extent
from geodense.plot.legends import LegendEntry
from geodense.plot.projection import DisplayProjection, create_display_metric
from geodense.plot.static import style
from geodense.plot.static.labels import add_labels
from geodense.plot.static.map_axes import MapContent
from geodense.typing import Bounds, FloatArray, IntArray

#: With more visible locations than this, none is labeled.
_MAX_LABELS = 40


def create_location_content(lon_lat: FloatArray, margin: float) -> MapContent:
    """Return content whose extent covers `lon_lat`, with a relative `margin`."""

    def compute_extent(projection: DisplayProjection) -> Bounds:
        extent = compute_display_extent(projection.project_from_crs(lon_lat, LON_LAT))
        return pad_extent(extent, projection, margin)

    return MapContent(lon_lat, create_display_metric(LON_LAT), compute_extent)


def add_class_markers(
    ax: Axes, xy: FloatArray, classes: IntArray, entries: Sequence[LegendEntry], visible_count: int
) -> list[Line2D]:
    """Draw markers, larger and on top for more severe classes. Return a handle per entry.

    `entries` run from the most severe class to the least, followed by the class without data.
    """
    size = style.compute_marker_size(ax, visible_count, 1.5, 9)
    handles = []
    for index, (label, color) in reversed(list(enumerate(entries))):
        scale = 1.3 - 0.1 * index
        edge: dict[str, Any] = {"markeredgewidth": size / 14, "markeredgecolor": colors.FOREGROUND}
        if index == len(entries) - 1:
            scale, edge = 0.55, {"marker": "x", "markeredgewidth": 0.6}
        elif index == len(entries) - 2:  # usually the largest class, so it is small and pale
            scale, edge["markeredgecolor"] = 0.5, colors.NOISE
        style.add_markers(ax, xy[classes == index], color, size * scale, **edge)
        handles.append(style.create_legend_handle(label, color, 3 + 4 * scale, **edge))
    return handles[::-1]


def annotate_locations(
    ax: Axes, xy: FloatArray, visible_indices: IntArray, names: pd.Series | None
) -> None:
    """Label the visible locations `xy` with their `names`, and state how many are not visible."""
    if names is not None and len(visible_indices) <= _MAX_LABELS:
        labeled_indices = np.intersect1d(visible_indices, np.flatnonzero(names.notna()))
        texts = [str(name) for name in names.iloc[labeled_indices]]
        add_labels(ax, texts, xy[labeled_indices], xy[visible_indices])
    if outside_count := len(xy) - len(visible_indices):
        style.add_note(ax, f"Outside the frame: {outside_count:,} of {len(xy):,} places")
