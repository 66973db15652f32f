"""Validate the wind model against HURDAT2's radii: `python -m benchmarks.validate_wind`.

A model's radius in a quadrant is the maximum distance at which it reaches the wind, as in HURDAT2.
No model is given the radii that it is scored on. The constant size is fitted on earlier seasons.
"""

import numpy as np
import pyproj

import geodense as gd
from benchmarks.climada_peer import run_climada
from benchmarks.harness import get_reference_path, print_header, print_row
from geodense._numba.wind.profile import RADII_WINDS
from geodense._numba.wind.ranking import compute_ranked_winds
from geodense._numba.wind.segments import build_wind_segments
from geodense.hurricane.fixes import resolve_fixes
from geodense.hurricane.readers.normalization import RADIUS_COLUMNS
from geodense.hurricane.wind_field import compute_fix_profiles

#: Willoughby et al. fitted their regressions on flights from 1977 to 2000.
FIRST_FIT_SEASON, FIRST_TEST_SEASON = 2004, 2015
MIN_WIND = 70
#: Three rays per quadrant, in degrees from north, and the nautical miles along them.
AZIMUTHS, DISTANCES = np.arange(15, 360, 30), np.arange(2.5, 600, 5)


def select_fixes(tracks):
    """Return the row of each six-hourly hurricane fix that has all radii and a pressure."""
    follows_six_hours = tracks.groupby("storm")["time"].diff() == np.timedelta64(6, "h")
    has_values = tracks[[*RADIUS_COLUMNS[:-1], "pressure"]].notna().all(axis=1)
    has_values &= tracks["pressure"].shift().notna()
    is_hurricane = tracks["status"].eq("HU") & (tracks["wind"] >= MIN_WIND)
    return np.flatnonzero((follows_six_hours & has_values & is_hurricane).fillna(False))


def create_rays(fixes):
    """Return (fixes, rays × distances, 2): longitudes and latitudes around each fix."""
    lon, lat = fixes.get_coordinates().to_numpy().T[..., None, None]
    arguments = np.broadcast_arrays(lon, lat, AZIMUTHS[:, None], DISTANCES * 1852)
    lon, lat, _ = pyproj.Geod(ellps="sphere").fwd(*map(np.copy, arguments))
    return np.stack([lon, lat], axis=-1).reshape(len(fixes), -1, 2)


def compute_snapshots(tracks, rows, locations):
    """Return the kernel's wind over water at `locations[i]`, at the time of fix `rows[i]`."""
    fixes = resolve_fixes(tracks)
    unit_vectors, hours, profiles = compute_fix_profiles(fixes, np.arange(len(fixes)))
    winds = []
    for index, lon_lat in zip(np.argsort(fixes.row_indices)[rows, None], locations, strict=True):
        profile = profiles._make(values[index] for values in profiles)
        first = np.zeros(1, int)
        field = build_wind_segments(unit_vectors[index], hours[index], profile, first, first, first)
        winds.append(compute_ranked_winds(field, lon_lat, first + 1)[0])
    return np.array(winds)


def measure_radii(winds):
    """Return (fixes, 3, 4): the extent of each of `RADII_WINDS` in each quadrant."""
    winds = winds.reshape(len(winds), 1, 4, -1, len(DISTANCES)).max(axis=3)
    reaches_wind = winds >= np.array(RADII_WINDS)[:, None, None]
    return np.where(reaches_wind, DISTANCES + 2.5, 0).max(axis=3)


def print_errors(name, radii, recorded, first_column=0):
    errors = radii - recorded
    mean_errors = errors.mean(axis=2)
    cells = [
        f"{np.abs(mean_errors[:, i]).mean():.0f} ({mean_errors[:, i].mean():+.0f})"
        for i in range(3)
    ]
    cells += [f"{value:.0f}" for value in np.abs(errors).mean(axis=(0, 2))]
    print_row(name, *(cell if i % 3 >= first_column else "input" for i, cell in enumerate(cells)))


def main():
    if not (path := get_reference_path("hurdat2-1851-2024-040425.txt.gz")):
        raise SystemExit("Set GEODENSE_REFERENCE_DATA to the directory of reference data.")
    tracks = gd.hurricane.read_tracks(path)
    tracks = tracks[tracks["season"] >= FIRST_FIT_SEASON].reset_index(drop=True)
    rows = select_fixes(tracks)
    radii = tracks[RADIUS_COLUMNS[:-1]].to_numpy(float)[rows].reshape(-1, 3, 4)
    is_test = tracks["season"].to_numpy()[rows] >= FIRST_TEST_SEASON
    rows, recorded, constant = rows[is_test], radii[is_test], np.median(radii[~is_test], axis=0)
    locations = create_rays(tracks.iloc[rows])
    print_header(
        f"Mean absolute error (bias) in nmi: {len(rows)} fixes of "
        f"{tracks['storm'].iloc[rows].nunique()} storms from {FIRST_TEST_SEASON}",
        "Model",
        *(f"{kind} {wind} kt" for kind in ("Mean", "Quadrant") for wind in RADII_WINDS),
    )
    print_row("Recorded mean radius", *recorded.mean(axis=(0, 2)).round().astype(int), "", "", "")
    print_errors("Constant size", constant, recorded)
    for name, first_column in ("geodense, no radii", 0), ("geodense, given the 34-kt radii", 1):
        inputs = tracks.drop(columns=RADIUS_COLUMNS[4 * first_column :])
        modeled = measure_radii(compute_snapshots(inputs, rows, locations))
        print_errors(name, modeled, recorded, first_column)
    winds = run_climada(tracks, fix_indices=rows, lon_lat=locations, model="H08")
    if winds is not None:
        print_errors("CLIMADA, Holland 2008", measure_radii(winds), recorded)


if __name__ == "__main__":
    main()
