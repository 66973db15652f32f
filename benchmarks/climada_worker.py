"""Run CLIMADA's `TropCyclone` for the wind benchmarks, in CLIMADA's own environment.

Usage: `python climada_worker.py REQUEST.npz RESPONSE.npz`. It does not import geodense.
"""

import logging
import sys
import time

import numpy as np
import xarray as xr
from climada.hazard import Centroids, TCTracks, TropCyclone

KNOTS_PER_METER_PER_SECOND = 3600 / 1852


def create_track(request, storm):
    """Return one storm with its position, wind and pressure. CLIMADA estimates its size."""
    rows = request["storm"] == storm
    times = request["time"][rows]
    variables = {
        "time_step": np.full(len(times), 6.0),
        "radius_max_wind": np.zeros(len(times)),
        "radius_oci": np.zeros(len(times)),
        "max_sustained_wind": request["wind"][rows],
        "central_pressure": request["pressure"][rows],
        "environmental_pressure": np.full(len(times), 1010.0),
        "basin": np.full(len(times), "NA"),
    }
    return xr.Dataset(
        {name: ("time", values) for name, values in variables.items()},
        {"time": times, **{name: ("time", request[name][rows]) for name in ("lon", "lat")}},
        {"max_sustained_wind_unit": "kn", "central_pressure_unit": "mb", "orig_event_flag": True}
        | {"name": str(storm), "sid": str(storm), "id_no": 0, "category": 1},
    )


def time_footprints(request):
    """Return the seconds that each storm's footprint takes at hourly steps, with the defaults."""
    centroids = Centroids(lon=request["lon_lat"][:, 0], lat=request["lon_lat"][:, 1])
    seconds = []
    for storm in np.unique(request["storm"]):
        tracks = TCTracks([create_track(request, storm)])
        tracks.equal_timestep(1)
        start = time.perf_counter()
        TropCyclone.from_tracks(tracks, centroids, ignore_distance_to_coast=True)
        seconds.append(time.perf_counter() - start)
    return np.array(seconds)


def compute_snapshots(request):
    """Return the wind in knots at `lon_lat[i]` at the time of the fix `fix_indices[i]`."""
    winds = np.empty(request["lon_lat"].shape[:2])
    for i, index in enumerate(request["fix_indices"]):
        # The wind at a fix depends on the previous fix, for its motion and pressure change.
        fixes = {name: request[name][index - 1 : index + 1] for name in request["columns"]}
        hazard = TropCyclone.from_tracks(
            TCTracks([create_track(fixes, fixes["storm"][0])]),
            Centroids(lon=request["lon_lat"][i, :, 0], lat=request["lon_lat"][i, :, 1]),
            model=str(request["model"]),
            ignore_distance_to_coast=True,
            store_windfields=True,
            max_dist_eye_km=1200,
        )
        vectors = hazard.windfields[0].toarray()[-1].reshape(-1, 2)
        winds[i] = np.hypot(*vectors.T) * KNOTS_PER_METER_PER_SECOND
    return winds


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    request = dict(np.load(sys.argv[1]))
    run_task = compute_snapshots if "fix_indices" in request else time_footprints
    np.savez(sys.argv[2], result=run_task(request))
