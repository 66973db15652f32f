"""The stay kernel on sorted shards, with the result of one scan over each whole track.

The scan after a stay depends only on where that stay ends. So each shard is scanned speculatively,
as if a track began there. A track that spans shards is then rescanned across each boundary, from
its last valid stay until a stay ends where a speculative one does. The rest of that shard is valid.
"""

from functools import partial

import numpy as np

from geodense._numba.mobility.stays import FIRST, LAST, RECORD_SIZE, StayRule, scan_range
from geodense._numba.mobility.tracks import sum_gaps
from geodense.distributed.sorted_fixes import SortedFixes
from geodense.distributed.workers import TaskRunner
from geodense.typing import FloatArray, IntArray

#: The columns that follow the kernel's record of a stay, in microseconds.
START_TIME, END_TIME, GAP_TIME = range(RECORD_SIZE, RECORD_SIZE + 3)
#: A rescan starts with this fraction of a shard, which doubles until it holds a stay.
_INITIAL_WINDOW_FRACTION = 1 / 256


def find_dataset_stays(
    runner: TaskRunner, fixes: SortedFixes, track_offsets: IntArray, rule: StayRule
) -> FloatArray:
    """Return one record per stay, in the order of the fixes."""
    boundaries = fixes.shard_offsets[1:]
    is_split = ~np.isin(boundaries, track_offsets)
    shard_records = runner.run_tasks(
        "Detecting stays", partial(_scan_window, fixes, rule), fixes.shards, is_split
    )
    records = np.concatenate([np.empty((0, GAP_TIME + 1)), *shard_records])
    split_tracks = np.unique(track_offsets.searchsorted(boundaries[is_split]) - 1)
    track_ends = track_offsets[np.column_stack([split_tracks, split_tracks + 1])]
    # The odd parts are the stays of the split tracks.
    parts = np.split(records, records[:, FIRST].searchsorted(track_ends.ravel()))
    parts[1::2] = runner.run_tasks(
        "Joining the tracks",
        partial(_rescan_boundaries, fixes, rule),
        [range(*ends) for ends in track_ends.tolist()],
        parts[1::2],
    )
    return np.concatenate(parts)


def _scan_window(fixes: SortedFixes, rule: StayRule, window: range, is_split: bool) -> FloatArray:
    """Scan `window`. If its last track `is_split`, stop at a run that needs the next fix."""
    arrays = fixes.load_arrays(window)
    arrays.offsets[-1] += is_split
    records, _ = scan_range(arrays, rule, 0, len(window))
    firsts, lasts = records[:, FIRST].astype(np.int64), records[:, LAST].astype(np.int64)
    gaps = np.empty(len(records))
    sum_gaps(arrays.times, firsts, lasts, gaps, 0, len(records))
    records[:, FIRST : LAST + 1] += window.start
    return np.column_stack([records, arrays.times[firsts], arrays.times[lasts], gaps])


def _rescan_boundaries(
    fixes: SortedFixes, rule: StayRule, track: range, speculative: FloatArray
) -> FloatArray:
    """Return the stays of `track`, given the `speculative` stays of its shards."""
    lasts, offsets = speculative[:, LAST].copy(), fixes.shard_offsets
    blocks, start, is_synchronized = [], track.start, True
    while start < track.stop:
        if is_synchronized:
            shard_stop = offsets[offsets.searchsorted(max(start - 1, track.start), "right")]
            blocks.append(valid := speculative[slice(*lasts.searchsorted([start, shard_stop]))])
            if shard_stop >= track.stop:
                break
            start = int(valid[-1, LAST]) + 1 if len(valid) else start
        records, is_complete = _scan_to_next_stay(fixes, rule, range(start, track.stop))
        matches = np.flatnonzero(np.isin(records[:, LAST], lasts))
        is_synchronized = len(matches) > 0 and not is_complete
        blocks.append(records[: matches[0] + 1] if is_synchronized else records)
        start = track.stop if is_complete else int(blocks[-1][-1, LAST]) + 1
    return np.concatenate(blocks)


def _scan_to_next_stay(
    fixes: SortedFixes, rule: StayRule, remainder: range
) -> tuple[FloatArray, bool]:
    """Return the first stays in the `remainder` of a track, and whether those are all."""
    size = int(fixes.shard_offsets[1] * _INITIAL_WINDOW_FRACTION) + 16
    while True:
        is_complete = size >= len(remainder)
        records = _scan_window(fixes, rule, remainder[:size], not is_complete)
        if is_complete or len(records):
            return records, is_complete
        size *= 2
