"""The markers, legends and text styles that all figures share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import AbstractPathEffect, withStroke

from geodense.plot.colors import FOREGROUND, TRANSPARENT
from geodense.typing import FloatArray

SECONDARY_TEXT_COLOR, LINE_COLOR = "#626970", "#c4c9ce"
TEXT_HALO: list[AbstractPathEffect] = [withStroke(linewidth=2.2, foreground="white")]
NOTE_STYLE: dict[str, Any] = {
    "fontsize": 7,
    "color": SECONDARY_TEXT_COLOR,
    "path_effects": TEXT_HALO,
}
#: More markers than this are rasterized, because they would make a PDF or SVG slow to open.
_MAX_VECTOR_MARKERS = 2000
#: In typographic points.
_TITLE_CHARACTER_WIDTH = 5.6


def get_width_in_points(ax: Axes) -> float:
    """Return the width of `ax` in typographic points, before the layout engine adjusts it."""
    return float(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 72)


def style_axes(ax: Axes, title: str | None = None) -> None:
    """Style the spines, ticks and axis labels of `ax`, and set `title` with mathtext disabled."""
    for spine in ax.spines.values():
        spine.set(color=LINE_COLOR, linewidth=0.8)
    ax.tick_params(which="both", color=LINE_COLOR, labelcolor=SECONDARY_TEXT_COLOR, labelsize=8)
    for label in ax.xaxis.label, ax.yaxis.label:
        label.set(color=SECONDARY_TEXT_COLOR, fontsize=9, parse_math=False)
    if title:
        # Matplotlib's `wrap=True` parses "$" as mathtext even with `parse_math=False`.
        line_length = max(int(get_width_in_points(ax) / _TITLE_CHARACTER_WIDTH), 36)
        text = "\n".join(textwrap.fill(line, line_length) for line in str(title).splitlines())
        ax.set_title(text, loc="left", fontsize=11, color=FOREGROUND, parse_math=False, y=1)


def compute_marker_size(ax: Axes, count: int, min_size: float, max_size: float) -> float:
    """Return a marker diameter that decreases with `count` and increases with the width of `ax`."""
    size = 22 / max(count, 1) ** 0.22 * (get_width_in_points(ax) / 480) ** 0.5
    return float(np.clip(size, min_size, max_size))


def add_markers(ax: Axes, xy: FloatArray, color: str, size: float, **properties: Any) -> None:
    """Draw markers of one `color` as a `Line2D`, which renders many times faster than a scatter."""
    rasterized = len(xy) > _MAX_VECTOR_MARKERS
    line = create_legend_handle(
        "", color, size, rasterized=rasterized, in_layout=False, **properties
    )
    line.set_data(*xy.T)
    ax.add_artist(line)


def create_legend_handle(label: str, color: str, size: float = 6, **properties: Any) -> Line2D:
    """Create a marker-only `Line2D` without data."""
    properties = {"marker": "o", "markeredgewidth": 0, **properties}
    return Line2D([], [], linestyle="", label=label, color=color, markersize=size, **properties)


def add_legend(ax: Axes, handles: Sequence[Artist], title: str) -> None:
    """Add a legend to the right of `ax`, or append a section to its existing legend."""
    if existing_legend := ax.get_legend():
        section_heading = create_legend_handle(f"\n{title}", TRANSPARENT)
        handles = [*filter(None, existing_legend.legend_handles), section_heading, *handles]
        title = existing_legend.get_title().get_text()
    legend = ax.legend(
        handles,
        [str(handle.get_label()) for handle in handles],
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        frameon=False,
        fontsize=8,
        title_fontsize=9,
        labelcolor=FOREGROUND,
        handletextpad=0.4,
        labelspacing=0.6,
    )
    for text in *legend.get_texts(), legend.get_title():
        text.set_parse_math(False)


def add_note(ax: Axes, text: str) -> None:
    """Add small `text` in the lower right corner of `ax`, above any existing notes."""
    offset = -5, 5 + 10 * sum(artist.get_gid() == "note" for artist in ax.texts)
    properties: dict[str, Any] = {"ha": "right", "zorder": 9, "gid": "note", **NOTE_STYLE}
    ax.annotate(text, (1, 0), offset, "axes fraction", "offset points", **properties)
