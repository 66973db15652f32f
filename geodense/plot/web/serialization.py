"""Serialization of markers and tables for `scene.js`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from geodense.plot.web.projection import WebProjection
from geodense.typing import FloatArray, IntArray

#: Above these limits, a page contains a random sample of the points or of the popup rows.
MAX_POINTS = 2_000_000
MAX_POPUP_CELLS = 1_000_000
#: Longer text is truncated in a popup.
MAX_POPUP_CHARACTERS = 500

#: A scene or a part of one: JSON values and NumPy arrays, under the keys that `scene.js` reads.
type SceneData = dict[str, Any]


def sample_indices(count: int, max_count: int) -> IntArray:
    """Return `range(count)`, or a sorted, reproducible random sample of `max_count` of it."""
    if count <= max_count:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, max_count, replace=False, shuffle=False))


def create_symbol(
    color: str, radius: float, *, edge_color: str | None = None, is_cross: bool = False
) -> SceneData:
    """Describe a marker symbol: a circle or a cross, with `radius` in CSS pixels."""
    return {"color": color, "radius": radius, "edgeColor": edge_color, "isCross": is_cross}


def serialize_markers(
    projection: WebProjection,
    display_xy: FloatArray,
    symbols: Sequence[SceneData],
    symbol_indices: IntArray,
) -> SceneData:
    """Serialize points with an index into `symbols` each. Later symbols are drawn on top."""
    world_xy = np.nan_to_num(projection.to_world(display_xy), posinf=0, neginf=0)
    # In 32-bit fixed point, overflow wraps x around the world.
    fixed_xy = (world_xy * 2.0**32).astype(np.int64).astype(np.uint32)
    symbol_indices = symbol_indices.astype(np.min_scalar_type(len(symbols)))
    return {"xy": fixed_xy, "symbols": symbols, "symbolIndices": symbol_indices}


def serialize_popup_rows(
    get_rows: Callable[[IntArray], pd.DataFrame], row_indices: IntArray
) -> SceneData:
    """Serialize each feature's row, given by `row_indices`, or a sample of `MAX_POPUP_CELLS`."""
    column_count = get_rows(row_indices[:1]).shape[1]
    indices = sample_indices(len(row_indices), MAX_POPUP_CELLS // max(column_count, 1))
    table = serialize_table(get_rows(row_indices[indices]))
    return {"indices": indices.astype(np.int32), **table}


def serialize_table(table: pd.DataFrame, digits: int = 15) -> SceneData:
    """Dictionary-encode the non-geometry columns as text, with floats to `digits` digits."""
    columns = []
    for name, column in table.items():
        if column.dtype.name == "geometry":
            continue
        try:
            codes, uniques = pd.factorize(column)
        except TypeError, NotImplementedError:  # The values are unhashable, such as lists.
            codes, uniques = pd.factorize(column.map(str, na_action="ignore"))
        if pd.api.types.is_float_dtype(uniques):
            format_spec = f".{digits if uniques.dtype.itemsize > 4 else 7}g"
            texts = [format(value, format_spec) for value in uniques.tolist()]
        elif pd.api.types.is_numeric_dtype(uniques) or isinstance(uniques, pd.DatetimeIndex):
            texts = uniques.astype(str).tolist()
        else:
            texts = [_truncate_text(str(value)) for value in uniques.tolist()]
        columns.append({"name": str(name), "texts": texts, "codes": codes.astype(np.int32)})
    return {"columns": columns}


def describe_sample(sample_count: int, point_count: int) -> list[str]:
    """Return the legend's note that the page has only a sample of the points, if it does."""
    note = f"A sample of {sample_count:,} of the {point_count:,} points."
    return [note] if sample_count < point_count else []


def _truncate_text(text: str) -> str:
    return text if len(text) <= MAX_POPUP_CHARACTERS else text[:MAX_POPUP_CHARACTERS] + "…"
