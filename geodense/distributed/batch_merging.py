"""Merge the points, groups and time zones of batches that were read separately."""

from collections.abc import Iterable, Sequence
from datetime import UTC, tzinfo
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geodense.errors import InputError, Parameter
from geodense.inputs.point_set import PointSet, compute_bounds


def merge_group_names(indexes: Sequence[pd.Index | None]) -> pd.Index | None:
    """Return the distinct names in order of first occurrence, or None if there are no groups."""
    plain_indexes = [
        index.astype(index.categories.dtype) if isinstance(index, pd.CategoricalIndex) else index
        for index in indexes
        if index is not None
    ]
    if not plain_indexes:
        return None
    first, *others = [index for index in plain_indexes if len(index)] or plain_indexes
    return first.append(others).unique()


def merge_time_zones(time_zones: Iterable[tzinfo | None]) -> tzinfo | None:
    """Return the common time zone, or UTC if they differ."""
    distinct_zones = {str(zone): zone for zone in time_zones}
    if len(distinct_zones) > 1 and None in distinct_zones.values():
        raise InputError(
            t"Some values of {Parameter('time')} have a time zone and others have none, so they "
            t"cannot be compared. Give all files the same type of time."
        )
    return UTC if len(distinct_zones) > 1 else next(iter(distinct_zones.values()), None)


def concatenate_batches(batches: Sequence[PointSet], group_names: pd.Index | None) -> PointSet:
    """Join `batches`. The groups index `group_names` or, if that is None, the batches' names."""

    def concatenate_arrays(arrays: Sequence[NDArray[Any] | None]) -> NDArray[Any] | None:
        return None if arrays[0] is None else np.concatenate(cast(list[NDArray[Any]], arrays))

    *offsets, row_count = np.cumsum([0, *(batch.row_count for batch in batches)]).tolist()
    xy = np.concatenate([batch.xy for batch in batches])
    rows = np.concatenate(
        [batch.row_indices + offset for batch, offset in zip(batches, offsets, strict=True)]
    )
    if group_names is None:
        group_names = merge_group_names([batch.group_names for batch in batches])
    groups = [
        None if group_names is None else group_names.get_indexer(batch.group_names)[batch.groups]
        for batch in batches
    ]
    return PointSet(
        batches[0].metric,
        xy,
        compute_bounds(xy),
        row_count,
        rows,
        weights=concatenate_arrays([batch.weights for batch in batches]),
        groups=concatenate_arrays(groups),
        group_names=group_names,
        times=concatenate_arrays([batch.times for batch in batches]),
        time_zone=merge_time_zones(batch.time_zone for batch in batches if len(batch)),
    )
