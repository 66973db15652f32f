"""The table of a sweep: the settings to evaluate, and the measures of each."""

import decimal
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geodense._numba.dbscan.sweeps import cluster_grid
from geodense._numba.parallel import get_thread_count, parallel_map, threads
from geodense.cluster.base import NOISE
from geodense.cluster.grid_index import build_grid_index, to_rdist
from geodense.cluster.tuning.k_distances import KDistances
from geodense.cluster.tuning.neighbor_index import NeighborIndex
from geodense.cluster.tuning.sampled_validity import estimate_validity, refine_validity
from geodense.cluster.tuning.validity import compute_validity
from geodense.inputs.point_set import PointSet
from geodense.typing import IntArray

DEFAULT_MIN_SAMPLES = (5, 10, 20)
#: With more points, the knees and `validity` are estimated from samples.
MAX_EXACT_POINT_COUNT = 200_000
#: The number of rows whose estimated `validity` is refined at first.
_LEADING_ROW_COUNT = 4
#: Scores that differ by less are treated as equal.
_SCORE_TOLERANCE = 0.02
#: The total number of points in the settings that are evaluated at once.
_MAX_CONCURRENT_POINT_COUNT = 10_000_000
#: The default values of eps, as multiples of the knee, which on real fixes is often too large.
_KNEE_FACTORS = 2 ** (np.arange(-6, 3) / 2)
_ROUND_UP_CONTEXT = decimal.Context(prec=3, rounding=decimal.ROUND_CEILING)


class _LabelCache:
    """DBSCAN's labels by setting. Those with the highest scores are kept for their refinement."""

    def __init__(self, points: PointSet) -> None:
        self._points, self._lock = points, threading.Lock()
        self._entries: dict[tuple[float, int], tuple[float, IntArray]] = {}

    def get_labels(self, eps: float, min_samples: int) -> IntArray:
        if entry := self._entries.get((eps, min_samples)):
            return entry[1]
        return cluster_grid(build_grid_index(self._points, eps), min_samples, "first")[0]

    def store_labels(self, eps: float, min_samples: int, labels: IntArray, score: float) -> None:
        with self._lock:
            self._entries[eps, min_samples] = score, labels.astype(np.int32)
            if len(self._entries) > _LEADING_ROW_COUNT + 1:
                del self._entries[min(self._entries, key=lambda key: self._entries[key][0])]


def evaluate_settings(
    index: NeighborIndex,
    curves: dict[int, KDistances],
    eps_values: list[float],
    noise: float | None,
) -> pd.DataFrame:
    """Return the table of a sweep. Without `eps_values`, each curve has its own defaults."""
    points = index.points
    settings = [
        (radius, m)
        for m, curve in curves.items()
        for radius in sorted(
            {*(eps_values or _list_default_eps(curve)), *_list_noise_eps(curve, noise)}
        )
    ]
    random_values = None
    if is_sampled(points):
        random_values = np.random.default_rng(0).random(len(points), np.float32)
    cache = _LabelCache(points)

    def evaluate_setting(eps: float, min_samples: int) -> dict[str, float]:
        labels = cache.get_labels(eps, min_samples)
        row = {"min_samples": min_samples, **_compute_measures(points, labels, random_values)}
        if random_values is not None:
            cache.store_labels(eps, min_samples, labels, _compute_score(row))
        return row

    table = pd.DataFrame(_map_settings(evaluate_setting, settings, len(points)))
    # A float column would drop the unit, without which eps cannot always be passed back in.
    dtype = float if points.metric.crs is None else object
    table.insert(0, "eps", pd.Series([radius for radius, _ in settings], dtype=dtype))
    if random_values is not None:
        _refine_leading_rows(table, index, cache, random_values, noise)
    return table


def is_sampled(points: PointSet) -> bool:
    """Return whether a sweep of `points` estimates its knees and validities from samples."""
    return len(points) > MAX_EXACT_POINT_COUNT


def find_best_row(table: pd.DataFrame, noise: float | None) -> int:
    """Return the index of the row with the highest score; among ties, the lowest noise."""
    scores = _compute_scores(table, noise)
    return int(table.noise[scores.index[scores >= scores.max() - _SCORE_TOLERANCE]].idxmin())


def _compute_scores(table: pd.DataFrame, noise: float | None) -> pd.Series:
    """Return the score of each row that can be suggested for a target fraction of `noise`."""
    rows = table if noise is None else table[table.noise <= noise].drop_duplicates("min_samples")
    return _compute_score(rows)


def _compute_score(rows: Any) -> Any:
    """Return the score of one row as a mapping, or of each row of a table."""
    penalty = (rows["noise"] >= 0.5) + 0.5 * (rows["largest"] > 0.5)
    return rows["validity"] - rows["noise"] - penalty


def _refine_leading_rows(
    table: pd.DataFrame,
    index: NeighborIndex,
    cache: _LabelCache,
    random_values: NDArray[np.float32],
    noise: float | None,
) -> None:
    """Estimate the leading rows' validities more precisely, until the best row is one of them."""
    points, areas = index.points, index.compute_point_areas()

    def refine_setting(eps: float, min_samples: int) -> float:
        labels = cache.get_labels(eps, min_samples)
        clipped_areas = np.minimum(areas, to_rdist(points.metric, eps))
        return refine_validity(points, labels, random_values, clipped_areas)

    rows = _compute_scores(table, noise).nlargest(_LEADING_ROW_COUNT).index.tolist()
    refined_rows: set[int] = set()
    while not refined_rows.issuperset(rows):
        settings = [(table.eps[row], int(table.min_samples[row])) for row in rows]
        table.loc[rows, "validity"] = _map_settings(refine_setting, settings, len(points))
        refined_rows.update(rows)
        rows = [find_best_row(table, noise)]


def _map_settings[T](
    function: Callable[[float, int], T], settings: list[tuple[float, int]], point_count: int
) -> list[T]:
    """Call `function` with each eps and min_samples, in parallel."""
    # A setting per thread also overlaps the serial stages, but takes memory for each thread.
    thread_count = get_thread_count()
    task_thread_count = min(
        thread_count, len(settings), _MAX_CONCURRENT_POINT_COUNT // point_count + 1
    )

    def run_task(setting: tuple[float, int]) -> T:
        with threads(thread_count // task_thread_count):
            return function(*setting)

    with threads(task_thread_count):
        return parallel_map(run_task, settings)


def _compute_measures(
    points: PointSet, labels: IntArray, random_values: NDArray[np.float32] | None
) -> dict[str, float]:
    counts = np.bincount(labels - NOISE)
    sizes = counts[1:]
    largest_size = sizes.max(initial=0)
    if points.groups is not None:
        cluster_groups = np.zeros(len(sizes) + 1, np.intp)
        cluster_groups[labels] = points.groups  # noise is last
        largest_size = pd.Series(sizes).groupby(cluster_groups[:-1]).max().sum()
    return {
        "clusters": len(sizes),
        "noise": counts[0] / len(points),
        "largest": largest_size / len(points),
        "validity": compute_validity(points, labels)
        if random_values is None
        else estimate_validity(points, labels, sizes, random_values),
    }


def _list_default_eps(curve: KDistances) -> list[float]:
    """Return rounded multiples of the knee, except those at which only duplicates would cluster."""
    values = [eps for eps in curve.eps * _KNEE_FACTORS if eps >= curve.min_eps]
    return [curve.point_set.metric.attach_unit(float(f"{eps:.2g}")) for eps in values]


def _list_noise_eps(curve: KDistances, noise_fraction: float | None) -> list[float]:
    if noise_fraction is None:
        return []
    rounded = _ROUND_UP_CONTEXT.create_decimal(repr(float(curve.eps_for_noise(noise_fraction))))
    return [curve.point_set.metric.attach_unit(float(rounded))]
