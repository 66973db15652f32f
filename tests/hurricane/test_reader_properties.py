"""A mutated track file gives a `GeodenseError`, or fixes that are valid."""

import random

import numpy as np
import pytest

import geodense as gd
from tests.fuzzing import SCALE, call_or_reject, mutate_bytes
from tests.hurricane.test_formats import ATCF_TEXT, JMA_TEXT, STORM_TEXT

RADII = ",  10" * 13
SAMPLES = {
    "atcf": ATCF_TEXT,
    "jma": JMA_TEXT,
    "storm": STORM_TEXT,
    "hurdat": f"""AL092021, IDA, 2,
20210829, 1200,  , HU, 28.5N,  89.6W, 130,  929{RADII}
20210829, 1655, L, HU, 29.1N,  90.2W, 130,  931{RADII}
""",
    "table": """storm,season,time,lon,lat,wind_kt,status
A,2021,2021-08-29 12:00,-89.6,28.5,130,HU
A,2021,2021-08-29 18:00,-90.2,29.1,125,HU
""",
    "date and time": """id,date,time,lon,lat,wind (mph)
7,20210829,12:00,89.6W,28.5N,130
7,20210829,18:30,90.2W,29.1N,125
""",
    "components": """sid,year,month,day,hour,minute,lon,lat,wind_kt
A,2021,8,29,12,0,-89.6,28.5,130
A,2021,8,29,18,30,-90.2,29.1,125
""",
}


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_tracks_are_valid_or_rejected(tmp_path, name):
    def read_data(data):
        (path := tmp_path / "tracks.txt").write_bytes(data)
        return gd.hurricane.read_tracks(path)

    rng, original = random.Random(name), SAMPLES[name].encode()
    assert len(call_or_reject(read_data, original)) >= 2
    for _ in range(30 * SCALE):
        data = mutate_bytes(original, rng)
        if (tracks := call_or_reject(read_data, data)) is not None:
            assert (np.abs(tracks.get_coordinates().to_numpy()) <= (180, 90)).all(), data
            assert not (tracks["wind"].abs() > 300).any() and tracks["time"].notna().all(), data


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("components", "8,29,18", "8,101,18"),
        ("components", "8,29,18", "8.01,29,18"),
        ("date and time", "18:30", "18:30:99"),
        ("date and time", "18:30", "24:30"),
        ("date and time", "18:30", "18:30 am"),
        ("table", "2021-08-29 18:00,-90.2,29.1,125,HU\n", "x,-90.2,29.1,125,HU\r;\r;\r;\n"),
    ],
)
def test_invalid_time_is_rejected_with_its_line(tmp_path, name, old, new):
    (path := tmp_path / "tracks.csv").write_text(SAMPLES[name].replace(old, new), newline="")
    with pytest.raises(gd.InputError, match="Line 3"):
        gd.hurricane.read_tracks(path)
