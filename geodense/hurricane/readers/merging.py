"""Merging of tracks from several sources, such that a storm in two of them appears once."""

import numpy as np
import pandas as pd

from geodense.errors import emit_warning
from geodense.hurricane.basins import EARTH_SPHERE
from geodense.hurricane.readers.declaration import add_required_keys
from geodense.hurricane.readers.normalization import MAX_SAME_STORM_DISTANCE

#: A track continues one of the same ID in another source if it starts this soon after its end.
_MAX_CONTINUATION_GAP = np.timedelta64(12, "h")
#: The maximum forward speed of a storm.
_MAX_METERS_PER_HOUR = 130_000


def merge_tracks(existing: pd.DataFrame, new: pd.DataFrame, source_name: str) -> pd.DataFrame:
    """Merge the normalized fixes `new`, from `source_name`, into `existing`.

    A storm that is in both gains only the new fixes outside its existing time span.
    """
    existing_storms = existing.groupby("storm", sort=False).agg(
        start=("time", "min"),
        end=("time", "max"),
        season=("season", "first"),
        source=("source", "first"),
    )
    duplicate_ids = _match_duplicate_storms(existing, new)
    matched_ids = new["storm"].map(duplicate_ids).astype("string")
    matched_storms = existing_storms.reindex(matched_ids).set_axis(new.index)
    is_duplicate_fix = new["time"].between(matched_storms["start"], matched_storms["end"])
    if len(duplicate_ids):
        emit_warning(
            f"{source_name}: {len(duplicate_ids):,} of its storms are also in an earlier file. "
            "Each counts once, with the earlier file's fixes."
        )
    has_id_conflict = new["storm"].isin(existing_storms.index)
    unique_ids = new["storm"].mask(has_id_conflict, new["storm"] + f" ({source_name})")
    new = new.assign(
        storm=matched_ids.fillna(unique_ids),
        season=matched_storms["season"].fillna(new["season"]).astype(np.int64),
        source=matched_storms["source"].fillna(new["source"]),
    )
    if is_duplicate_fix.any():
        coverage = add_required_keys(new["coverage"], existing["coverage"])
        new = new.assign(coverage=coverage)
    merged = pd.concat([existing, new[~is_duplicate_fix]])
    order = np.lexsort([merged["time"].to_numpy(), pd.factorize(merged["storm"])[0]])
    return merged.take(order).reset_index(drop=True)


def _match_duplicate_storms(existing: pd.DataFrame, new: pd.DataFrame) -> pd.Series:
    """Return the ID in `existing` of each storm that is in both tables, indexed by its new ID."""
    columns = ["storm", "time", "lon", "lat"]
    pairs = new[columns].merge(existing[columns], on="time", suffixes=("", "_existing"))
    distances = EARTH_SPHERE.compute_paired_distances(
        pairs[["lon", "lat"]].to_numpy(), pairs[["lon_existing", "lat_existing"]].to_numpy()
    )
    # Two tracks of one storm are close at most of their common times; two distinct storms are not.
    pairs = pairs.assign(is_close=distances <= MAX_SAME_STORM_DISTANCE)
    is_close = pairs.groupby(["storm", "storm_existing"])["is_close"]
    close_counts = is_close.sum()[is_close.mean() >= 0.5]
    ranked_pairs = close_counts.sort_values(ascending=False, kind="stable").reset_index()
    matches = ranked_pairs.drop_duplicates("storm").set_index("storm")["storm_existing"]

    continued_ids = _find_continued_ids(existing, new).union(_find_continued_ids(new, existing))
    return pd.concat([matches, continued_ids.difference(matches.index).to_series()])


def _find_continued_ids(preceding: pd.DataFrame, following: pd.DataFrame) -> pd.Index:
    """Return the IDs whose track in `following` starts where and when that in `preceding` ends."""
    last_fixes = preceding.drop_duplicates("storm", keep="last").set_index("storm")
    first_fixes = following.drop_duplicates("storm").set_index("storm")
    last_fixes, first_fixes = last_fixes.align(first_fixes, "inner", axis=0)
    gaps = first_fixes["time"] - last_fixes["time"]
    distances = EARTH_SPHERE.compute_paired_distances(
        last_fixes[["lon", "lat"]].to_numpy(), first_fixes[["lon", "lat"]].to_numpy()
    )
    max_distances = MAX_SAME_STORM_DISTANCE + _MAX_METERS_PER_HOUR * (gaps / pd.Timedelta(hours=1))
    is_consecutive = (gaps > pd.Timedelta(0)) & (gaps <= _MAX_CONTINUATION_GAP)
    return last_fixes.index[is_consecutive & (distances <= max_distances)]
