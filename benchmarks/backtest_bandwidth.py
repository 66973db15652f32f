"""Choose the default hurricane bandwidth: `python -m benchmarks.backtest_bandwidth [TRACKS]`.

The smoothed rate from the even seasons predicts the raw rate of the odd ones, and vice versa,
at the Atlantic's coastal cities.
"""

import sys

import numpy as np
import shapely

import geodense as gd
from benchmarks.bench_hurricane import ATLANTIC_BOUNDS, ATLANTIC_FILE_NAME, CITIES_PATH
from benchmarks.harness import DATA, get_reference_path, print_header, print_row
from geodense.hurricane.basins import BASIN_BITS, get_basin_masks

BANDWIDTHS_KM = (0, 25, 50, 75, 100, 125, 150, 200, 300)
COASTAL_DEGREES = 0.5
FIRST_SEASON = 1900


def load_coastal_cities():
    west, south, _, north = ATLANTIC_BOUNDS
    cities = gd.read(CITIES_PATH).cx[west:-50, south:north]
    cities = cities[get_basin_masks(cities.get_coordinates().to_numpy()) == BASIN_BITS["NA"]]
    coast = gd.read(DATA / "ne_50m_land.zip").union_all().boundary
    shapely.prepare(coast)
    return cities[shapely.dwithin(coast, cities.geometry, COASTAL_DEGREES)][["geometry"]]


def compute_rms_errors(tracks, cities, parity, min_wind):
    """Return each bandwidth's RMS error in storms per century, fitted on seasons of `parity`."""
    seasons = np.arange(max(FIRST_SEASON, tracks["season"].min()), tracks["season"].max() + 1)

    def compute_rates(season_parity, bandwidth_km):
        selected_seasons = set(seasons[seasons % 2 == season_parity])
        options = {"min_wind": min_wind, "bandwidth": f"{bandwidth_km} km"}
        result = gd.hurricane.risk(tracks, cities, seasons=selected_seasons, **options)
        return 100 * result["influence"] / len(selected_seasons)

    observed_rates = compute_rates(1 - parity, 0)
    return np.array(
        [
            np.sqrt(np.mean((compute_rates(parity, bandwidth_km) - observed_rates) ** 2))
            for bandwidth_km in BANDWIDTHS_KM
        ]
    )


def main(path):
    tracks, cities = gd.hurricane.read_tracks(path), load_coastal_cities()
    trials = {
        "64 kt, even to odd": compute_rms_errors(tracks, cities, 0, 64),
        "64 kt, odd to even": compute_rms_errors(tracks, cities, 1, 64),
        "96 kt, even to odd": compute_rms_errors(tracks, cities, 0, 96),
        "96 kt, odd to even": compute_rms_errors(tracks, cities, 1, 96),
    }
    print_header(f"RMS error at {len(cities)} coastal cities, in storms per century", "σ", *trials)
    for index, bandwidth_km in enumerate(BANDWIDTHS_KM):
        cells = [
            f"{errors[index]:.2f} ({errors[index] / errors[0] - 1:+.0%})"
            if index
            else f"{errors[index]:.2f}"
            for errors in trials.values()
        ]
        print_row(f"{bandwidth_km} km" if bandwidth_km else "raw counts", *cells)


if __name__ == "__main__":
    main(
        sys.argv[1] if sys.argv[1:] else get_reference_path(ATLANTIC_FILE_NAME) or sys.exit(__doc__)
    )
