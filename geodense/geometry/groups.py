"""Points sorted by group label, and the center of each group."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from geodense._numba.parallel import parallel_map, split_range
from geodense._numba.shapes.groups import (
    GroupMembers,
    compute_group_means,
    count_labels,
    find_extremes,
    gather_by_label,
)
from geodense.geometry.metrics import Metric, Sphere
from geodense.typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class PointGroups:
    """One group per distinct non-negative label. A *member index* refers to the sorted points."""

    metric: Metric
    labels: IntArray
    sizes: IntArray
    #: The total weight of each group.
    total_weights: FloatArray
    #: The index of each member in the unsorted points.
    point_indices: IntArray
    #: The working coordinates of each member.
    xy: FloatArray
    members: GroupMembers

    @classmethod
    def from_labels(
        cls, xy: FloatArray, labels: IntArray, weights: FloatArray | None, metric: Metric
    ) -> PointGroups:
        """Group `xy` by `labels` with a counting sort, excluding the points labeled -1."""
        labels = np.require(labels, np.int64, ["C", "A", "W"])
        label_counts = np.zeros(labels.max(initial=-1) + 1, np.int64)
        count_labels(labels, label_counts)
        offsets = np.append(0, np.cumsum(label_counts))
        order, sorted_xy = np.empty(offsets[-1], np.int64), np.empty((offsets[-1], 2))
        gather_by_label(labels, xy, offsets.copy(), order, sorted_xy)
        group_labels = np.flatnonzero(label_counts)
        sizes, starts = label_counts[group_labels], np.append(offsets[group_labels], offsets[-1])
        total_weights, member_weights = sizes.astype(float), np.empty(0)
        if weights is not None:
            member_weights = weights[order]
            total_weights = np.add.reduceat(member_weights, starts[:-1])
            if not total_weights.all():  # a group with zero weight gets an unweighted center
                member_weights[np.repeat(total_weights == 0, sizes)] = 1
        members = GroupMembers(starts, metric.to_cartesian(sorted_xy), member_weights)
        return cls(metric, group_labels, sizes, total_weights, order, sorted_xy, members)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def starts(self) -> IntArray:
        """The index of each group's first member."""
        return self.members.starts[:-1]

    def get_slice(self, group: int) -> slice:
        return slice(*self.members.starts[group : group + 2])

    def get_coordinates(self, group: int) -> FloatArray:
        """Return the Cartesian coordinates of the members of `group`."""
        start, stop = self.members.starts[group : group + 2].tolist()
        return self.members.coordinates[:, start:stop]

    def map_groups[T](self, function: Callable[..., T], *args: object) -> list[T]:
        """Call `function(*args, start, stop)` in parallel on balanced ranges of groups."""
        member_splits = np.unique(split_range(len(self.xy), 20_000))
        group_splits = np.unique(np.searchsorted(self.members.starts, member_splits)).tolist()
        return parallel_map(
            lambda group_range: function(*args, *group_range), list(pairwise(group_splits))
        )

    @cached_property
    def centers(self) -> FloatArray:
        """The weighted mean of each group, in working coordinates."""
        coordinates = self.members.coordinates
        means = np.empty((len(coordinates), len(self)))
        self.map_groups(compute_group_means, self.members, means)
        centers = self.metric.from_cartesian(means)
        if isinstance(self.metric, Sphere):
            # Coincident points keep their exact coordinates, and a zero mean has no direction.
            is_coincident = (means == coordinates[:, self.starts]).all(axis=0)
            uses_first_member = is_coincident | (np.linalg.norm(means, axis=0) < 1e-12)
            centers[uses_first_member] = self.xy[self.starts[uses_first_member]]
        return centers

    def find_extreme_members(self) -> tuple[IntArray, IntArray]:
        """Return the member indices nearest to and farthest from each center; the first on ties."""
        nearest, farthest = np.empty((2, len(self)), np.int64)
        self.map_groups(
            find_extremes, self.members, self.metric.to_cartesian(self.centers), nearest, farthest
        )
        return nearest, farthest
