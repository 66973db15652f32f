"""Selections of seasons, and their text form."""

import re
from collections.abc import Iterable, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geodense.errors import InputError, Parameter
from geodense.typing import BoolArray, IntArray

#: The first and last season, inclusive, or a set of seasons.
type SeasonsLike = Sequence[int] | NDArray[np.integer[Any]] | Set[int]
#: An inclusive range, a set, or None for the default range.
type SeasonSelection = tuple[int, int] | frozenset[int] | None

MAX_YEAR = 100_000


def parse_seasons(value: SeasonsLike | None) -> SeasonSelection:
    """Validate the argument `seasons`."""
    if value is None:
        return None
    years: list[Any] = list(value) if isinstance(value, Set | tuple | list | np.ndarray) else []
    if years and all(
        isinstance(y, Real) and y % 1 == 0 and abs(float(y)) <= MAX_YEAR for y in years
    ):
        if isinstance(value, Set):
            return frozenset(map(int, years))
        if len(years) == 2 and years[0] <= years[1]:
            return int(years[0]), int(years[1])
    raise InputError(
        t"{Parameter('seasons', value)} is not valid. Give the first and the last season, as in "
        t"(1950, 2020), or a set of seasons, as in {{1983, 1998, 2016}}."
    )


def expand_seasons(selection: tuple[int, int] | frozenset[int]) -> IntArray:
    """Return the seasons of `selection` in ascending order."""
    if isinstance(selection, Set):
        return np.array(sorted(selection), np.int64)
    return np.arange(selection[0], selection[1] + 1)


def select_seasons(seasons: IntArray, selection: tuple[int, int] | frozenset[int]) -> BoolArray:
    """Return whether each of `seasons` is in `selection`. At least one must be."""
    is_selected = np.isin(seasons, expand_seasons(selection))
    if not is_selected.any():
        raise InputError(
            t"The seasons {min(selection)} to {max(selection)} are outside the tracks, which run "
            t"from {seasons.min()} to {seasons.max()}. Set {Parameter('seasons')} within that "
            t"range."
        )
    return is_selected


def format_season_ranges(seasons: Iterable[int]) -> str:
    """Return ascending `seasons` as text, such as "1950-1960,1983"."""
    values = np.fromiter(seasons, np.int64)
    runs = np.split(values, np.flatnonzero(np.diff(values) != 1) + 1)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def parse_season_ranges(text: str) -> frozenset[int]:
    """Invert `format_season_ranges`. Raise `ValueError` if `text` is malformed."""
    seasons: set[int] = set()
    for item in text.split(","):
        match = re.fullmatch(r"\s*(-?\d{1,5})(?:\s*[-–: ]\s*(-?\d{1,6}))?\s*", item)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError(item)
        seasons.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return frozenset(seasons)
