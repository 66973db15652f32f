"""A summary of the winds at many locations, for the report of `geodense wind`."""

from typing import Any

import numpy as np

from geodense.hurricane.summary import MAX_RANKED_LOCATIONS, get_location_names, summarize_record
from geodense.hurricane.wind_model import WindModel
from geodense.inputs.points import LayerPoints
from geodense.io import Layer


def select_map_period(model: WindModel, periods: list[int]) -> int:
    """Return the longest of `periods` within the record of some basin, or else the shortest."""
    year_count = model.coverage.max_year_count
    return max((period for period in periods if period <= year_count), default=min(periods))


def summarize_winds(
    model: WindModel, locations: LayerPoints, layer: Layer, periods: list[int], map_period: int
) -> dict[str, Any]:
    """Return the parameters, the coverage and the top locations as JSON-serializable values."""
    winds = {
        f"wind{suffix}": layer.get_column(f"wind{map_period}{suffix}").to_numpy(
            float, na_value=np.nan
        )
        for suffix in ("", "_lo", "_hi")
    }
    is_covered = layer.get_column("seasons").notna().to_numpy()
    on_land = layer.get_column("on_land").to_numpy(bool, na_value=False)
    top_rows = np.argsort(-winds["wind"], kind="stable")[:MAX_RANKED_LOCATIONS]
    top_rows = top_rows[winds["wind"][top_rows] > 0]
    return {
        "return_periods": periods,
        "map_period": map_period,
        "land_factor": model.reduction.factor,
        **summarize_record(model.fixes, model.coverage),
        "places": locations.row_count,
        "on_land": int((is_covered & on_land).sum()),
        "at_sea": int((is_covered & ~on_land).sum()),
        "uncovered": int((~is_covered).sum()) - locations.n_missing,
        "missing": locations.n_missing,
        "strongest": [
            {"place": name, "on_land": bool(on_land[row])}
            | {column: float(values[row]) for column, values in winds.items()}
            for row, name in zip(
                top_rows, get_location_names(locations.layer, top_rows), strict=True
            )
        ],
    }
