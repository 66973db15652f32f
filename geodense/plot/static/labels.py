"""Greedy label placement: each label takes the candidate position with the least overlap."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from geodense.plot.colors import FOREGROUND
from geodense.plot.static.style import SECONDARY_TEXT_COLOR, get_width_in_points
from geodense.typing import FloatArray

#: All lengths are in typographic points.
_CHARACTER_WIDTH, _LINE_HEIGHT = 4.8, 12.0
#: The candidate positions: each angle, in order of preference, at three distances from the anchor.
_ANGLES = np.radians([30, 150, -30, -150, 0, 180, 70, 110, -70, -110])
_DIRECTIONS = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (3, 1))
_DISTANCES = np.repeat([7.0, 18.0, 32.0], len(_ANGLES))[:, None]


def to_typographic_points(ax: Axes, xy: FloatArray) -> FloatArray:
    """Convert display coordinates to typographic points from the lower left corner of `ax`."""
    (west, east), (south, _) = ax.get_xlim(), ax.get_ylim()
    offsets = (xy - [west, south]) * [1, float(ax.get_aspect())]
    return offsets / (east - west) * get_width_in_points(ax)


def add_labels(ax: Axes, texts: Sequence[str], anchors: FloatArray, obstacles: FloatArray) -> None:
    """Annotate `anchors` with `texts` in order, avoiding `obstacles` and earlier labels."""
    axes_size = to_typographic_points(ax, np.array([ax.get_xlim()[1], ax.get_ylim()[1]]))
    obstacles = to_typographic_points(ax, obstacles)
    label_centers, label_half_sizes = np.empty((2, 0, 2))
    for text, anchor in zip(texts, anchors, strict=True):
        half_size = np.array([_CHARACTER_WIDTH * len(text) + 4, _LINE_HEIGHT]) / 2
        offsets = _DIRECTIONS * (_DISTANCES + half_size)
        candidates = to_typographic_points(ax, anchor) + offsets
        obstacle_distances = np.abs(candidates[:, None] - obstacles)
        label_distances = np.abs(candidates[:, None] - label_centers)
        covered_counts = (obstacle_distances < half_size + 3).all(axis=2).sum(axis=1)
        overlaps_label = (label_distances < half_size + label_half_sizes).all(axis=2).any(axis=1)
        is_outside = ((candidates < half_size) | (candidates > axes_size - half_size)).any(axis=1)
        costs = (
            np.log1p(covered_counts) + 20 * (overlaps_label | is_outside) + _DISTANCES[:, 0] / 40
        )
        best_index = costs.argmin()
        label_centers = np.vstack([label_centers, candidates[best_index]])
        label_half_sizes = np.vstack([label_half_sizes, half_size])
        ax.annotate(
            text,
            tuple(anchor),
            tuple(offsets[best_index]),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=8,
            color=FOREGROUND,
            parse_math=False,
            in_layout=False,
            zorder=8,
            bbox={"boxstyle": "round,pad=0.15", "facecolor": "#ffffffd0", "linewidth": 0},
            arrowprops={"arrowstyle": "-", "color": SECONDARY_TEXT_COLOR, "lw": 0.6, "shrinkA": 0},
        )
