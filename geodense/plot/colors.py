"""The palettes of clusters and risk, shared by figures, web maps and QGIS styles."""

import colorsys
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Adjacent colors contrast strongly, and none is gray, which is reserved for noise.
CLUSTER_PALETTE = (
    "#2a6fdb", "#f28522", "#1fa463", "#d7263d", "#8e4fc7", "#14b5c6",
    "#e85fb0", "#8c5a2b", "#9bb81e", "#22337a", "#e6b800", "#0b6b63",
)  # fmt: skip
NOISE = "#a3a8ae"
MOVING = "#a5c4dc"
FOREGROUND = "#22262b"
TRANSPARENT = "#ffffff00"
NO_DATA = "#6f767d"
#: Black, because QGIS renders any other translucent no-data color incorrectly.
NO_DATA_FILL = "#00000032"
#: Drawn over a value without support: nearly `NO_DATA_FILL` over white.
FADE = "#cdcdcdf0"

#: The boundaries between the risk classes, in years.
RETURN_PERIOD_BREAKS = (5, 10, 20, 50, 100, 500)
RISK_PALETTE = ("#5c0a3c", "#b3173c", "#e8552d", "#f99a45", "#fdd07a", "#fdf0bd", "#e4f0f2")
#: For raster pixels: translucent, so that land and markers remain visible. The last is no data.
RISK_FILLS = (*(color + "b8" for color in RISK_PALETTE), NO_DATA_FILL)
RISK_LABELS = (
    f"under {RETURN_PERIOD_BREAKS[0]}",
    *(f"{low} to {high}" for low, high in pairwise(RETURN_PERIOD_BREAKS)),
    f"{RETURN_PERIOD_BREAKS[-1]} or more",
)
NOT_COVERED_LABEL = "not covered"


def get_cluster_color(index: int) -> str:
    """Return `CLUSTER_PALETTE[index]`, extending the palette by golden-angle steps in hue."""
    if index < len(CLUSTER_PALETTE):
        return CLUSTER_PALETTE[index]
    channels = colorsys.hls_to_rgb(index * 0.381966 % 1, 0.33 + 0.12 * (index % 3), 0.75)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def classify_return_periods(years: NDArray[Any]) -> NDArray[np.uint8]:
    """Return the index in `RISK_PALETTE` of each return period, or its length for NaN."""
    classes = np.digitize(years, RETURN_PERIOD_BREAKS).astype(np.uint8)
    return classes + np.isnan(years)


def parse_rgba(color: str) -> tuple[int, ...]:
    """Parse "#rrggbb" or "#rrggbbaa" into four channels from 0 to 255."""
    return tuple(bytes.fromhex(color[1:].ljust(8, "f")))


def format_number(value: float) -> str:
    """Format `value` for a legend: three significant digits, with thousands separators."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e9 else f"{rounded:g}"
