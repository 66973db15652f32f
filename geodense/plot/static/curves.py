"""Charts of distances: the k-distance curve, the parameter sweep and the reachability plot."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from geodense.errors import InputError, Parameter
from geodense.geometry.metrics import Metric
from geodense.plot import colors
from geodense.plot.legends import rank_clusters
from geodense.plot.static import style
from geodense.typing import FloatArray, IntArray

#: The title of the panel for each column of a sweep's table.
_PANEL_TITLES = {
    "clusters": "Clusters",
    "noise": "Noise, share of points",
    "largest": "Largest cluster, share of points",
    "validity": "Validity (DBCV); higher is better",
}
_CURVE_SAMPLE_SIZE = 4000
_MAX_BAR_COUNT = 1500


def plot_k_distances(
    distances: FloatArray,
    knee: float,
    metric: Metric,
    *,
    min_samples: int,
    mean: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw the sorted `distances` against the fraction of points, and mark `knee`."""
    if ax is None:
        ax = plt.figure(figsize=(6.4, 4), layout="constrained").add_subplot()
    count = len(distances)
    # The curve is steepest at its end, so that part is sampled more densely.
    uniform_indices = np.linspace(0, count - 1, min(count, _CURVE_SAMPLE_SIZE))
    tail_indices = count - np.geomspace(1, max(count, 1), len(uniform_indices))
    indices = np.unique(np.r_[uniform_indices, tail_indices].round())
    samples = np.asarray(distances)[indices.astype(np.intp)]
    knee_fraction = np.searchsorted(distances, knee, "right") / max(count, 1)
    positive = samples[(samples > 0) & np.isfinite(samples)]
    if len(positive) and positive[-1] > 20 * knee:
        ax.set_yscale("log")
        ax.set_ylim(max(min(positive[0], knee), knee / 1000) / 1.5, positive[-1] * 1.5)
        _set_log_ticks(ax.yaxis, metric, positive[-1] / ax.get_ylim()[0])
    else:
        ax.yaxis.set_major_formatter(_create_distance_formatter(metric))
        ax.set_ylim(0, 1.05 * max(knee, positive.max(initial=0)))
    # A logarithmic axis has no 0, so the distances of duplicate points are clipped to its limit.
    x, y = (indices + 1) / count, np.maximum(samples, ax.get_ylim()[0])
    ax.plot(x, y, color=colors.CLUSTER_PALETTE[0], lw=1.8, clip_on=False, zorder=3)

    knee_color = colors.CLUSTER_PALETTE[3]
    ax.axhline(knee, color=knee_color, linewidth=0.8, linestyle="--")
    ax.plot(knee_fraction, knee, "o", color=knee_color, mec="white", ms=7, clip_on=False, zorder=4)
    ax.annotate(
        f"knee: eps = {_format_distance(knee, metric)}, "
        f"with {knee_fraction:.0%} of the points at or below it",
        (0.01, knee),
        (2, 5),
        textcoords="offset points",
        color=knee_color,
        fontsize=9,
        path_effects=style.TEXT_HALO,
    )
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, 1.01), xlabel="points, in order of k-distance", ylabel="k-distance")
    _style_chart(ax, f"{'Mean ' if mean else ''}k-distance for min_samples = {min_samples:,}")
    return ax


def plot_sweep(
    table: pd.DataFrame,
    metric: Metric,
    *,
    selected_eps: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Replace `ax` with one panel per statistic in `table`, and return the first panel."""
    if ax is None:
        ax = plt.figure(figsize=(8, 5.4), layout="constrained").add_subplot()
    subplot_spec, figure = ax.get_subplotspec(), ax.figure
    if subplot_spec is None:
        raise InputError(
            t"{Parameter('ax')} is not a subplot, so it cannot be divided into panels; "
            t"create it with plt.subplots()."
        )
    ax.remove()
    columns = [name for name in _PANEL_TITLES if name in table and table[name].notna().any()]
    grid_spec = subplot_spec.subgridspec(2, 2)
    panels = [figure.add_subplot(grid_spec[index]) for index in range(len(columns))]
    for panel, column in zip(panels, columns, strict=True):
        _draw_panel(panel, table, column, metric)
        if selected_eps is not None:
            label = f"eps = {_format_distance(selected_eps, metric)}"
            panel.axvline(selected_eps, color=colors.FOREGROUND, lw=0.8, ls="--", label=label)
    panels[0].legend(fontsize=8, labelcolor=colors.FOREGROUND, edgecolor="none", framealpha=0.9)
    return panels[0]


def plot_eps(
    distances: FloatArray,
    knee: float,
    table: pd.DataFrame,
    metric: Metric,
    *,
    min_samples: int,
    mean: bool = False,
    selected_eps: float | None = None,
) -> Axes:
    """Draw the k-distance curve and the sweep side by side, and return the curve's axes."""
    figure = plt.figure(figsize=(12.5, 5.4), layout="constrained")
    ((left, right),) = figure.subfigures(1, 2, squeeze=False, width_ratios=[2, 3])
    plot_sweep(table, metric, selected_eps=selected_eps, ax=right.add_subplot())
    return plot_k_distances(
        distances, knee, metric, min_samples=min_samples, mean=mean, ax=left.add_subplot()
    )


def plot_reachability(
    reachabilities: FloatArray,
    labels: IntArray,
    metric: Metric,
    *,
    eps: float | None,
    title: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for each position of an OPTICS ordering, in its cluster's color, and mark `eps`.

    In a long ordering, a bar covers several positions: its colored part is the first of them, and
    its gray part their maximum. An infinite reachability fills the height of the axes.
    """
    if ax is None:
        ax = plt.figure(figsize=(9, 3.8), layout="constrained").add_subplot()
    count = len(reachabilities)
    positive = reachabilities[(reachabilities > 0) & np.isfinite(reachabilities)]
    low, median, high = np.quantile(positive, [0.002, 0.5, 1]) if len(positive) else (1, 1, 1)
    low, high = min(low, eps or low), max(high, eps or high)
    if high > 20 * median:
        ax.set(yscale="log", ylim=(max(low / 1.5, min(median, eps or median) / 1000), high * 1.5))
        _set_log_ticks(ax.yaxis, metric, high / ax.get_ylim()[0])
    else:
        ax.set_ylim(0, 1.08 * high)
        ax.yaxis.set_major_formatter(_create_distance_formatter(metric))
    if count:
        bottom, top = ax.get_ylim()
        edges = np.linspace(0, count, min(count, _MAX_BAR_COUNT) + 1).round().astype(np.intp)
        # A minimum height keeps the color of a cluster of duplicate points visible.
        min_height = ax.transData.inverted().transform(ax.transAxes.transform((0, 0.01)))[1]
        heights, starts = np.clip(reachabilities, min_height, top), edges[:-1]
        maxima = np.maximum.reduceat(heights, starts)
        ax.stairs(maxima, edges, baseline=bottom, fill=True, color=colors.NOISE)
        color_indices = rank_clusters(labels).get_color_indices(labels)[starts]
        for index, color in enumerate(colors.CLUSTER_PALETTE):
            bars = np.where(color_indices == index, heights[starts], bottom)
            ax.stairs(bars, edges, baseline=bottom, fill=True, color=color)
    if eps is not None:
        label = f"eps = {_format_distance(eps, metric)}"
        ax.axhline(eps, color=colors.FOREGROUND, lw=0.8, ls="--", label=label)
        ax.legend(loc="upper right", fontsize=8, labelcolor=colors.FOREGROUND, edgecolor="none")
    ax.locator_params("x", integer=True)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlim=(0, max(count, 1)), xlabel="position in the ordering", ylabel="reachability")
    _style_chart(ax, title)
    return ax


def _draw_panel(ax: Axes, table: pd.DataFrame, column: str, metric: Metric) -> None:
    ax.set_prop_cycle(color=colors.CLUSTER_PALETTE)
    for min_samples, rows in table.sort_values("eps").groupby("min_samples"):
        eps, values = (rows[name].to_numpy(float, na_value=np.nan) for name in ("eps", column))
        ax.plot(eps, values, "o-", ms=3, lw=1.4, label=f"min_samples = {min_samples:,}")
    ax.set(xscale="log", xlabel="eps")
    _set_log_ticks(ax.xaxis, metric, table["eps"].max() / table["eps"].min())
    if column == "clusters":
        ax.locator_params("y", integer=True, nbins=5)
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.set_ylim(0, 1.06 * max(table[column].max(), 1))
    elif column != "validity":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_ylim(-0.03, 1.03)
    _style_chart(ax, _PANEL_TITLES[column])


def _set_log_ticks(axis: Axis, metric: Metric, limit_ratio: float) -> None:
    """Set ticks at round distances on a logarithmic `axis` whose limits have `limit_ratio`."""
    steps = (1, 2, 5) if limit_ratio < 100 else (1, 3) if limit_ratio < 1000 else (1,)
    axis.set_major_locator(LogLocator(subs=steps, numticks=12))
    axis.set_major_formatter(_create_distance_formatter(metric))
    axis.set_minor_formatter(NullFormatter())


def _create_distance_formatter(metric: Metric) -> FuncFormatter:
    return FuncFormatter(lambda value, _: _format_distance(value, metric))


def _format_distance(value: float, metric: Metric) -> str:
    rounded = float(f"{value:.3g}")
    return colors.format_number(rounded) if metric.crs is None else str(metric.attach_unit(rounded))


def _style_chart(ax: Axes, title: str) -> None:
    style.style_axes(ax, title)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e9ebed", linewidth=0.7)
    ax.set_axisbelow(True)
