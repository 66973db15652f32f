"""Tracks prepared for return-period winds, which `estimate_winds` and `compute_wind_map` query."""

from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.wind.ranking import compute_ranked_winds
from geodense.errors import InputError, Parameter, emit_warning
from geodense.hurricane.coverage import find_coverage
from geodense.hurricane.fixes import resolve_declared_fixes
from geodense.hurricane.land_reduction import LandReduction
from geodense.hurricane.readers.reading import TracksLike
from geodense.hurricane.seasons import MAX_YEAR, SeasonsLike, parse_seasons
from geodense.hurricane.strike_model import warn_if_record_is_short
from geodense.hurricane.wind_field import build_wind_field, find_storms_in_range
from geodense.hurricane.wind_statistics import RankCombination, find_interval_bounds, get_estimator
from geodense.typing import BoolArray, FloatArray, IntArray

#: Meters. A location is covered if the tracks record every storm within this distance, beyond
#: which winds of hurricane force are rare.
COVERAGE_MARGIN = 300_000


class WindEstimates(NamedTuple):
    #: (statistics, locations), in knots.
    winds: FloatArray
    is_on_land: BoolArray
    #: Each location's years of record, or 0 if it is not covered.
    year_counts: IntArray
    #: The distinct `year_counts` above 0.
    record_lengths: set[int]


class WindModel:
    """The fixes, their coverage in the selected seasons, and the land reduction."""

    def __init__(
        self, tracks: TracksLike, seasons: SeasonsLike | None, reduction: LandReduction
    ) -> None:
        selection = parse_seasons(seasons)
        self.fixes = resolve_declared_fixes(tracks)
        self.coverage = find_coverage(self.fixes, selection)
        self.reduction = reduction

    def compute_winds(
        self, lon_lat: FloatArray, periods: list[int], *, with_intervals: bool
    ) -> WindEstimates:
        """Return the wind statistics of each location.

        The statistics are each period's wind, followed by its lower and upper bound if
        `with_intervals`, and finally the peak wind. They are NaN beyond the record.
        """
        stride = 3 if with_intervals else 1
        winds = np.full((stride * len(periods) + 1, len(lon_lat)), np.nan)
        year_counts = np.zeros(len(lon_lat), np.int64)
        is_on_land, record_lengths = self.reduction.compute_mask(lon_lat), set()
        for indices, seasons, year_count in self.coverage.group_locations(lon_lat, COVERAGE_MARGIN):
            year_counts[indices] = year_count
            record_lengths.add(year_count)
            statistics = {len(winds) - 1: RankCombination(1, 1)}
            for i, period in enumerate(periods):
                if (expected_count := year_count / period) >= 1:
                    bounds = find_interval_bounds(expected_count) if with_intervals else ()
                    statistics.update(
                        enumerate([get_estimator(expected_count), *bounds], stride * i)
                    )
            ranks = np.unique([(s.first_rank, s.second_rank) for s in statistics.values()])
            group_lon_lat = lon_lat.take(indices, axis=0)
            selected = np.flatnonzero(np.isin(self.fixes.storm_seasons, seasons))
            storm_indices = find_storms_in_range(self.fixes, selected, group_lon_lat)
            segments, _ = build_wind_field(self.fixes, storm_indices)
            ranked_winds = compute_ranked_winds(segments, group_lon_lat, ranks)
            winds_by_rank = dict(zip(ranks.tolist(), ranked_winds, strict=True))
            factors = np.where(is_on_land[indices], self.reduction.factor, 1.0)
            for row, statistic in statistics.items():
                winds[row][indices] = statistic.compute_winds(winds_by_rank) * factors
        return WindEstimates(winds, is_on_land, year_counts, record_lengths)


def warn_about_record_length(record_lengths: Collection[int], periods: list[int]) -> None:
    """Report the `periods` that are longer than one of `record_lengths`."""
    lengths = sorted(record_lengths)
    warn_if_record_is_short(lengths)
    for period in periods:
        if lengths and period > lengths[0]:
            extent = "null" if period > lengths[-1] else "null there"
            length = lengths[-1] if period > lengths[-1] else f"some basins, as few as {lengths[0]}"
            emit_warning(
                f"A return period of {period:,} years is longer than the record of {length} "
                f"seasons, so its wind is {extent}. Use a shorter period, or a longer record such "
                "as a synthetic catalogue."
            )


def parse_return_periods(value: int | Sequence[int], parameter: str) -> list[int]:
    """Validate one or more return periods, and remove duplicates."""
    periods: list[Any] = [] if isinstance(value, str) or not np.iterable(value) else list(value)
    return list(dict.fromkeys(parse_return_period(p, parameter) for p in periods or [value]))


def parse_return_period(value: Any, parameter: str) -> int:
    if not isinstance(value, Real) or not 1 <= float(value) <= MAX_YEAR or value % 1:
        raise InputError(
            t"{Parameter(parameter, value)} must be a whole number of years from 1 to "
            t"{MAX_YEAR:,}, such as 50."
        )
    return int(float(value))
