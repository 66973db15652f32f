"""Color assignment and legend entries, shared by figures and web maps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geodense.plot import colors
from geodense.typing import FloatArray, IntArray

#: A label and a color.
type LegendEntry = tuple[str, str]

RISK_HEADING = "Return period (years)"
FADE_NOTE = "Faded where cases or controls are too few for a stable ratio"
#: The number of clusters in the legend when there are more clusters than colors.
_TRUNCATED_LEGEND_SIZE = 8


class ClusterRanking(NamedTuple):
    """Clusters ordered by size. Colors follow this order, so the largest clusters all differ."""

    #: The number of points, indexed by cluster label.
    sizes: IntArray
    #: The labels of the non-empty clusters, largest first.
    order: IntArray
    noise_count: int
    #: The dwell time by cluster label, if the clusters are ordered by it instead of by size.
    dwell_hours: FloatArray | None = None

    @property
    def legend_clusters(self) -> IntArray:
        """The labels of the clusters that have a legend entry."""
        if len(self.order) <= len(colors.CLUSTER_PALETTE):
            return self.order
        return self.order[:_TRUNCATED_LEGEND_SIZE]

    def get_color_indices(self, labels: IntArray) -> IntArray:
        """Return the index in `CLUSTER_PALETTE` for each of `labels`, or -1 for noise."""
        color_indices = np.full(len(self.sizes) + 1, -1, np.int8)
        color_indices[self.order] = np.arange(len(self.order)) % len(colors.CLUSTER_PALETTE)
        return color_indices[labels]

    def get_representative_indices(self, labels: IntArray) -> IntArray:
        """Return the index in `labels` of the first point of each of `legend_clusters`."""
        return np.array([(labels == label).argmax() for label in self.legend_clusters], np.intp)


def rank_clusters(labels: IntArray, dwell_hours: FloatArray | None = None) -> ClusterRanking:
    """Rank the clusters in `labels` by `dwell_hours`, then by size. The label -1 is noise."""
    counts = np.bincount(labels + 1, minlength=1)
    sizes = counts[1:]
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    if dwell_hours is not None:
        order = order[np.argsort(-dwell_hours[order], kind="stable")]
    return ClusterRanking(sizes, order, int(counts[0]), dwell_hours)


def create_cluster_legend(
    ranking: ClusterRanking, moving_count: int, noun: str = "point"
) -> tuple[str, list[LegendEntry]]:
    """Return the heading and entries of a clustering's legend."""
    hours = ranking.dwell_hours

    def format_size(label: int) -> str:
        return (
            format_count(ranking.sizes[label], noun)
            if hours is None
            else format_hours(hours[label])
        )

    entries = [
        (f"{label}: {format_size(label)}", color)
        for label, color in zip(ranking.legend_clusters, colors.CLUSTER_PALETTE, strict=False)
    ]
    if omitted := ranking.order[len(entries) :].tolist():
        total = (
            f"{ranking.sizes[omitted].sum():,}"
            if hours is None
            else format_hours(hours[omitted].sum())
        )
        text = f"{len(omitted):,} more: {total}"
        entries.append((text, colors.TRANSPARENT))
    if ranking.noise_count:
        entries.append((f"noise: {ranking.noise_count:,}", colors.NOISE))
    if moving_count:
        entries.append((f"moving: {moving_count:,}", colors.MOVING))
    heading = format_count(len(ranking.order), "cluster")
    return heading if hours is None else f"{heading}, by dwell", entries


def create_risk_legend(palette: Sequence[str]) -> list[LegendEntry]:
    """Return an entry for each risk class, followed by one for locations that are not covered."""
    return list(zip((*colors.RISK_LABELS, colors.NOT_COVERED_LABEL), palette, strict=True))


def format_hours(hours: float) -> str:
    """Return text such as "0.25 h" or "1,200 h"."""
    return f"{hours:,.0f} h" if hours >= 10 else f"{round(hours, 2):.2g} h"


def format_count(count: int, noun: str) -> str:
    """Return text such as "1 point" or "2,000 points"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
