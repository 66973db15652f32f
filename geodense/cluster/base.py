"""The parts of a clustering result that need no coordinates: counts, the summary and labels."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from geodense.cluster.parameters import ClusteringParameters
from geodense.typing import BoolArray, IntArray

NOISE = -1
#: The categories of the output column `kind`.
KINDS = ("noise", "member", "border", "core", "missing", "moving")

#: A giant cluster has over half the points, and this many times as many as the second largest.
_GIANT_CLUSTER_RATIO = 5


@dataclass(frozen=True, eq=False)
class ClusterCounts:
    """How the input rows divide among the clusters. The remaining rows are noise."""

    row_count: int
    #: The number of points, and of core points, in each cluster. Only DBSCAN has core points.
    sizes: IntArray
    core_sizes: IntArray | None
    missing_count: int
    moving_count: int = 0

    @property
    def noise_count(self) -> int:
        return self.row_count - self.missing_count - self.moving_count - int(self.sizes.sum())


class BaseClustering(ABC):
    """The statistics of a clustering, wherever its labels are stored.

    Attributes:
        metric: The name of the metric that was used.
    """

    def __init__(self, parameter_set: ClusteringParameters, metric: str) -> None:
        self._parameter_set = parameter_set
        self.metric = metric

    @abstractmethod
    def _count_rows(self) -> ClusterCounts: ...

    @cached_property
    def _counts(self) -> ClusterCounts:
        return self._count_rows()

    @property
    def method(self) -> str:
        """The name of the algorithm, such as "dbscan"."""
        return self._parameter_set.method

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameter values that were used, by name."""
        return self._parameter_set.to_dict()

    @property
    def settings(self) -> str:
        """The method and its parameters, as one line of text."""
        return str(self._parameter_set)

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return len(self._counts.sizes)

    @property
    def n_noise(self) -> int:
        """The number of noise points."""
        return self._counts.noise_count

    @property
    def n_missing(self) -> int:
        """The number of rows without a valid location, weight, group or time."""
        return self._counts.missing_count

    def summary(self) -> dict[str, Any]:
        """Summarize the result, as the command's `--json` does.

        Returns:
            The method, metric and parameters; the number of `clusters`, of `rows`, and of rows of
            each kind; the size of the `largest` cluster; and `advice`, which is None unless all
            points are noise or one cluster dominates.

        Examples:
            >>> import geodense as gd
            >>> gd.dbscan([[0, 0], [1, 0], [9, 0]], 1, 2).summary()["core"]
            2
        """
        counts = self._counts
        member_count = int(counts.sizes.sum())
        kinds = {"member": member_count, "missing": counts.missing_count}
        if counts.core_sizes is not None:
            core_count = int(counts.core_sizes.sum())
            kinds = {
                "border": member_count - core_count,
                "core": core_count,
                "missing": counts.missing_count,
                "moving": counts.moving_count,
            }
        return {
            "method": self.method,
            "metric": self.metric,
            **self.parameters,
            "clusters": self.n_clusters,
            "rows": counts.row_count,
            "noise": counts.noise_count,
            **kinds,
            "largest": int(counts.sizes.max(initial=0)),
            "advice": self._get_advice(),
        }

    def table(self) -> pd.DataFrame:
        """Count the points in each cluster.

        Returns:
            One row per cluster, after a row −1 for the noise, with the `total` number of points
            and, for DBSCAN, the `core` and `border` points.

        Examples:
            >>> import geodense as gd
            >>> gd.dbscan([[0, 0], [1, 0], [9, 0]], 1, 2).table()["total"].to_dict()
            {-1: 1, 0: 2}
        """
        counts = self._counts
        columns = {"total": np.append(counts.noise_count, counts.sizes)}
        if counts.core_sizes is not None:
            core, border = counts.core_sizes, counts.sizes - counts.core_sizes
            columns = {"core": np.append(0, core), "border": np.append(0, border), **columns}
        return pd.DataFrame(columns, pd.RangeIndex(NOISE, self.n_clusters, name="cluster"))

    def __repr__(self) -> str:
        missing = f", {self.n_missing:,} missing" if self.n_missing else ""
        plural = "" if self.n_clusters == 1 else "s"
        return (
            f"<{self.settings}, {self.metric}: {self.n_clusters:,} cluster{plural} in "
            f"{self._counts.row_count:,} rows, {self.n_noise:,} noise{missing}>"
        )

    def _get_advice(self) -> str | None:
        counts = self._counts
        second_largest, largest = np.sort(np.append(counts.sizes, [0, 0]))[-2:].tolist()
        point_count = int(counts.sizes.sum()) + counts.noise_count
        if not point_count and counts.moving_count:
            return "Every fix is faster than max_speed. Raise it (is its unit right?)."
        if not point_count:
            return "There are no points to cluster."
        if not largest:
            return f"All points are noise: {self._parameter_set.all_noise_advice}."
        if largest > point_count / 2 and largest >= _GIANT_CLUSTER_RATIO * second_largest:
            advice = self._parameter_set.giant_cluster_advice
            return f"One cluster holds {largest / point_count:.0%} of the points: {advice}."
        return None


class LabeledClustering(BaseClustering):
    """A clustering whose labels are in memory.

    Attributes:
        labels: The cluster of each input row, numbered from 0; −1 for a row in none.
    """

    def __init__(
        self,
        parameter_set: ClusteringParameters,
        metric: str,
        labels: IntArray,
        is_core: BoolArray | None = None,
        *,
        missing_count: int = 0,
        moving_count: int = 0,
    ) -> None:
        super().__init__(parameter_set, metric)
        self.labels = labels
        self._is_core = is_core
        self._missing_count, self._moving_count = missing_count, moving_count

    @cached_property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return int(self.labels.max(initial=NOISE)) + 1

    def _count_rows(self) -> ClusterCounts:
        bins = self.labels - NOISE
        sizes, core_sizes = np.bincount(bins)[1:], None
        if self._is_core is not None:
            core_sizes = np.bincount(bins[self._is_core], minlength=len(sizes) + 1)[1:]
        return ClusterCounts(len(bins), sizes, core_sizes, self._missing_count, self._moving_count)


def relabel_by_first_occurrence(labels: IntArray) -> IntArray:
    """Number the clusters from 0 in the order of their first points. Noise stays `NOISE`."""
    codes, unique_labels = pd.factorize(labels)
    is_cluster = unique_labels != NOISE
    return np.where(is_cluster, np.cumsum(is_cluster) - 1, NOISE)[codes]
