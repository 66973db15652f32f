"""Assignment of new points to existing DBSCAN clusters."""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from geodense._numba.dbscan.sweeps import assign_border_labels
from geodense.cluster.base import NOISE
from geodense.cluster.grid_index import build_grid_index
from geodense.cluster.parameters import DbscanParameters
from geodense.errors import InputError
from geodense.geometry.metrics import Plane
from geodense.inputs.point_set import PointSet
from geodense.inputs.shapes import LayerShapes
from geodense.typing import BoolArray, GeometryArray, IntArray
lazy from geodense.cluster.shape_dbscan import label_by_nearest_core_shape


def find_nearest_core_labels(
    core_points: PointSet, core_labels: IntArray, queries: PointSet, parameters: DbscanParameters
) -> IntArray:
    """Return the label of each query's nearest neighbor among `core_points`, or `NOISE`."""
    labels = np.full(len(queries), NOISE, np.int64)
    if not len(core_points) or not len(queries):
        return labels
    time_eps = parameters.time_eps_seconds
    if time_eps is not None and (core_points.time_zone is None) != (queries.time_zone is None):
        raise InputError(
            "One set of times has a time zone and the other has none, so they cannot be "
            "compared. Give the missing one, for example with tz_localize('UTC')."
        )
    if core_points.group_names is not None and queries.group_names is not None:
        group_indices = _match_groups(core_points.group_names, queries.group_names)
        queries = replace(queries, groups=group_indices[queries.groups])
    has_shapes = isinstance(core_points, LayerShapes) or isinstance(queries, LayerShapes)
    is_candidate = _find_candidates(core_points, queries, np.inf if has_shapes else parameters.eps)
    queries = queries.select_points(is_candidate)
    arrays = {
        name: np.concatenate([getattr(core_points, name), getattr(queries, name)])
        for name in ("xy", "groups", "times")
        if getattr(queries, name) is not None
    }
    all_points = PointSet.from_coordinates(metric=core_points.metric, **arrays)
    all_labels = np.concatenate([core_labels, labels[is_candidate]])
    if has_shapes:
        geometries = np.concatenate([_to_geometries(core_points), _to_geometries(queries)])
        all_labels = label_by_nearest_core_shape(geometries, all_points, all_labels, parameters)
    else:
        grid = build_grid_index(all_points, parameters.eps, time_eps)
        all_labels = assign_border_labels(grid, all_labels, "nearest")
    labels[is_candidate] = all_labels[len(core_points) :]
    return labels


def _to_geometries(points: PointSet) -> GeometryArray:
    if isinstance(points, LayerShapes):
        return points.geometries
    return shapely.points(points.metric.to_layer(points.xy))


def _match_groups(fit_names: pd.Index, query_names: pd.Index) -> IntArray:
    """Return the index of each of `query_names` in `fit_names`, or −1."""
    indices = fit_names.get_indexer(query_names)
    dtypes = {pd.api.types.infer_dtype(np.asarray(names)) for names in (fit_names, query_names)}
    other_dtypes = [dtype for dtype in dtypes - {"string"} if not dtype.startswith("mixed")]
    if "string" in dtypes and other_dtypes and (indices < 0).all():
        raise InputError(
            f"One set of groups is text and the other is numbers or dates, so none would match: "
            f"{fit_names.tolist()[0]!r} and {query_names.tolist()[0]!r}. "
            "Convert one of them, for example with astype(str)."
        )
    return indices


def _find_candidates(core_points: PointSet, queries: PointSet, eps: float) -> BoolArray:
    """Exclude unknown groups, and outliers that would exceed the grid's maximum extent."""
    is_candidate = np.ones(len(queries), bool) if queries.groups is None else queries.groups >= 0
    if isinstance(core_points.metric, Plane):
        margin = 2 * eps / core_points.metric.scale
        for axis, values in enumerate(queries.xy.T):
            is_candidate &= values >= core_points.bounds[axis] - margin
            is_candidate &= values <= core_points.bounds[axis + 2] + margin
    return is_candidate
