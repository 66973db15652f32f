"""The colors, legend and QGIS styles of stays, locations, trips and flows."""

from collections.abc import Sequence

import numpy as np

from geodense.plot import colors
from geodense.plot.legends import LegendEntry, format_count, format_hours
from geodense.plot.qgis_styles import create_graduated_style
from geodense.typing import FloatArray, IntArray

FLOW_COLOR, TRIP_COLOR = "#33506b", colors.MOVING
#: The color of the locations that have no legend entry of their own.
LOCATION_COLOR = "#f3c98b"
_RANKED_COUNT = 8
_DWELL_PALETTE = ("#fdd07a", "#f99a45", "#e8552d", "#b3173c")


def rank_locations(dwell_hours: FloatArray) -> tuple[IntArray, list[str], str, list[LegendEntry]]:
    """Return the top locations by dwell, every location's color, and the legend."""
    order = np.argsort(-dwell_hours, kind="stable")
    top_indices, unranked_indices = order[:_RANKED_COUNT], order[_RANKED_COUNT:]
    fills = [LOCATION_COLOR] * len(order)
    entries = []
    for location, color in zip(top_indices.tolist(), colors.CLUSTER_PALETTE, strict=False):
        fills[location] = color
        entries.append((f"{location}: {format_hours(dwell_hours[location])}", color))
    if len(unranked_indices):
        hours = format_hours(dwell_hours[unranked_indices].sum())
        entries.append((f"{len(unranked_indices):,} more: {hours}", LOCATION_COLOR))
    return top_indices, fills, f"{format_count(len(order), 'location')}, by dwell", entries


def create_stay_styles() -> dict[str, str]:
    """Return the QGIS style of each layer. The classes are fixed, so that files are comparable."""
    stay_symbols = [{"size": size} for size in (1.4, 2.0, 2.8, 3.8)]
    return {
        "stays": create_graduated_style(
            "duration_h", (1, 6, 24), "SimpleMarker", _DWELL_PALETTE, stay_symbols
        ),
        "locations": create_graduated_style(
            "dwell_h", (1, 10, 100), "SimpleFill", _DWELL_PALETTE, [{}] * 4
        ),
        "trips": _create_line_style("gap_h", (1,), (TRIP_COLOR, colors.NOISE), (0.25, 0.1)),
        "flows": _create_line_style("trips", (2, 10, 100), [FLOW_COLOR] * 4, (0.1, 0.3, 0.8, 1.6)),
        "fixes": create_graduated_style(
            "stay", (0,), "SimpleMarker", (TRIP_COLOR, _DWELL_PALETTE[2]), [{"size": 0.8}] * 2
        ),
    }


def _create_line_style(
    column: str, breaks: Sequence[float], palette: Sequence[str], widths: Sequence[float]
) -> str:
    symbols = [{"line_width": width} for width in widths]
    return create_graduated_style(column, breaks, "SimpleLine", palette, symbols)
