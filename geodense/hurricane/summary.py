"""A summary of the risk at many locations, for the report of `geodense risk`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geodense.hurricane.basins import BASIN_NAMES
from geodense.hurricane.coverage import Coverage
from geodense.hurricane.fixes import Fixes
from geodense.hurricane.strike_model import Locations, StrikeModel
from geodense.io import Layer
from geodense.typing import IntArray

MAX_RANKED_LOCATIONS = 10
#: The columns that may hold a location's name, in order of priority.
_NAME_COLUMNS = ("name", "city", "place", "site", "id")


@dataclass(frozen=True, eq=False)
class RiskResult:
    """The result of `compute_risk_layer`, with its inputs."""

    model: StrikeModel
    locations: Locations
    risk_layer: Layer


def summarize_risk(result: RiskResult) -> dict[str, Any]:
    """Return the parameters, the coverage and the top locations as JSON-serializable values."""
    model, locations, risk_layer = result.model, result.locations, result.risk_layer
    parameters = model.parameters
    strike_counts = risk_layer.get_column("storms").to_numpy(np.int64, na_value=-1)
    periods = {
        name: risk_layer.get_column(name).to_numpy(np.float64, na_value=np.nan)
        for name in ("return_yr", "return_lo", "return_hi")
    }
    top_rows = np.argsort(periods["return_yr"], kind="stable")[:MAX_RANKED_LOCATIONS]
    top_rows = top_rows[strike_counts[top_rows] > 0]
    top_names = get_location_names(locations.layer, top_rows)
    return {
        "radius_m": float(parameters.radius),
        "min_wind_kt": parameters.min_wind,
        "exclude_status": list(parameters.exclude_status),
        "bandwidth_m": float(parameters.bandwidth),
        **summarize_record(model.fixes, model.coverage),
        "places": len(strike_counts),
        "struck": int((strike_counts > 0).sum()),
        "quiet": int((strike_counts == 0).sum()),
        "uncovered": int((strike_counts < 0).sum()) - locations.n_missing,
        "missing": locations.n_missing,
        "most_struck": [
            {"place": name, "storms": int(strike_counts[row])}
            | {column: float(values[row]) for column, values in periods.items()}
            for row, name in zip(top_rows, top_names, strict=True)
        ],
    }


def summarize_record(fixes: Fixes, coverage: Coverage) -> dict[str, Any]:
    """Return the number of storms in the selected seasons, and the span of each basin."""
    return {
        "storms": int(np.isin(fixes.storm_seasons, coverage.seasons).sum()),
        "basins": {
            code: {"name": BASIN_NAMES[code], "first": first, "last": last, "seasons": season_count}
            for code, (first, last, season_count) in coverage.get_season_spans().items()
        },
    }


def get_location_names(layer: Layer, row_indices: IntArray) -> list[str]:
    """Return the name of each row from the first of `_NAME_COLUMNS`, or else "row N"."""
    columns = {
        str(column).strip().lower(): column for column in layer.to_table().table.column_names
    }
    column = next((columns[name] for name in _NAME_COLUMNS if name in columns), None)
    if column is None:
        return [f"row {row}" for row in row_indices]
    names = layer.get_column(column).take(row_indices)
    return [
        f"row {row}" if pd.isna(name) else str(name)
        for row, name in zip(row_indices, names, strict=True)
    ]
