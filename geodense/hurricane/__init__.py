"""Storm tracks, and the historical strikes and winds at locations."""

from geodense.hurricane.features import genesis, landfalls, lines
from geodense.hurricane.readers.reading import read_tracks
from geodense.hurricane.strike_listing import strikes
from geodense.hurricane.strike_map import risk_map
from geodense.hurricane.strike_risk import risk
lazy from geodense.hurricane.wind_exposure import compute_exposure
lazy from geodense.hurricane.wind_footprint import compute_footprint
lazy from geodense.hurricane.wind_map import compute_wind_map
lazy from geodense.hurricane.wind_return_periods import estimate_winds

__all__ = [
    "compute_exposure",
    "compute_footprint",
    "compute_wind_map",
    "estimate_winds",
    "genesis",
    "landfalls",
    "lines",
    "read_tracks",
    "risk",
    "risk_map",
    "strikes",
]
