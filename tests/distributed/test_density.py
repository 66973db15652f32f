"""The density of a Parquet dataset equals that of its points in memory."""

import numpy as np
import pandas as pd
import pytest

import geodense as gd
from geodense.density.bandwidth import SAMPLE_SIZE
from geodense.distributed import density, density_sources
from tests.distributed.datasets import create_frame, generate_blobs, offset_lon_lat, write_dataset
from tests.mobility.simulated_tracks import simulate_tracks


def assert_raster_matches(raster, expected):
    assert raster.grid == expected.grid
    assert (raster.unit, raster.bandwidth) == (expected.unit, expected.bandwidth)
    assert raster.values.dtype == expected.values.dtype
    assert np.abs(raster.values - expected.values).max() <= 1e-5 * expected.values.max()


@pytest.mark.parametrize(
    "xy, crs, options",
    [
        (generate_blobs(3000) * 1000 + [500_000, 4_000_000], 32618, {"scale": "influence"}),
        (
            offset_lon_lat(-74, 41, generate_blobs(3000)),
            4326,
            {"bounds": (-74.2, 40.9, -73.7, 41.3)},
        ),
        (
            offset_lon_lat(180, 10, generate_blobs(3000)),
            4326,
            {"scale": "probability", "weights": "w"},
        ),
        (offset_lon_lat(0, 90, generate_blobs(3000)), 4326, {"weights": "w"}),
    ],
    ids=["plane", "bounds", "antimeridian", "pole"],
)
def test_kde_matches_in_memory(client, tmp_path, xy, crs, options):
    frame = create_frame(xy, crs, w=np.random.default_rng(0).choice([0, 1, 2.5, np.nan], 3000))
    options = {"bandwidth": "3 km", "resolution": "1 km", **options}
    raster = gd.distributed.kde(
        write_dataset(frame, tmp_path / "in"), client=client, tile_points=500, **options
    )
    assert_raster_matches(raster, gd.kde(frame, **options))
    missing_count = frame["w"].isna().sum() if "weights" in options else 0
    assert (raster.tags["points"], raster.tags["missing"]) == (3000 - missing_count, missing_count)


def test_kde_assembles_like_raster_from_strips(client, tmp_path, monkeypatch):
    monkeypatch.setattr(density, "_MIN_STRIP_PIXELS", 1)
    frame = create_frame(offset_lon_lat(5, 60, generate_blobs(2000)))
    expected = gd.kde(frame, "2 km", resolution="600 m")
    assert expected.values.size > 3 * density._STRIP_PIXELS_PER_POINT * 1000
    directory = write_dataset(frame, tmp_path / "in")
    assert_raster_matches(
        gd.distributed.kde(directory, like=expected, client=client, tile_points=1000), expected
    )


def test_kde_warns_if_bounds_exclude_all_points(client, tmp_path):
    directory = write_dataset(
        create_frame(offset_lon_lat(5, 50, generate_blobs(50))), tmp_path / "in"
    )
    with pytest.warns(gd.GeodenseWarning, match="No point is near the raster"):
        gd.distributed.kde(directory, "3 km", bounds=(49.9, 4.9, 50.1, 5.1), client=client)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"bandwidth": "sigma"}, "is not known"),
        ({"track": "vessel"}, "needs `time`"),
        ({"bandwidth": "1 km", "bounds": "trim"}, "give west, south"),
        ({"bandwidth": "1 km", "weights": np.ones(50)}, "name of a column"),
    ],
)
def test_kde_rejects_in_memory_options(client, tmp_path, options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.distributed.kde(
            write_dataset(create_frame(generate_blobs(50)), tmp_path / "in"),
            client=client,
            **options,
        )


@pytest.mark.parametrize("bandwidth", ["auto", "cv", "scott"])
def test_selected_bandwidth_matches_in_memory(client, tmp_path, bandwidth):
    frame = create_frame(offset_lon_lat(5, 50, generate_blobs(3000)))
    directory, expected = write_dataset(frame, tmp_path / "in"), gd.kde(frame, bandwidth)
    assert_raster_matches(gd.distributed.kde(directory, bandwidth, client=client), expected)


@pytest.mark.parametrize("bandwidth", ["auto", "scott"])
def test_bandwidth_from_sample_is_near_that_of_all_points(client, tmp_path, monkeypatch, bandwidth):
    monkeypatch.setattr(density_sources, "MAX_SELECTOR_POINTS", 2 * SAMPLE_SIZE)
    lon, lat = offset_lon_lat(5, 50, generate_blobs(6 * SAMPLE_SIZE)).T
    directory = write_dataset(pd.DataFrame({"lon": lon, "lat": lat}), tmp_path / "in")
    sigma = float(gd.distributed.kde(directory, bandwidth, client=client).bandwidth)
    expected = float(gd.kde(directory, bandwidth).bandwidth)
    assert sigma != expected and sigma == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    "track_count, options",
    [(4, {"track": "track", "weights": "w"}), (1, {"bandwidth": "300 m", "scale": "probability"})],
)
def test_time_weighted_kde_matches_in_memory(client, tmp_path, track_count, options):
    fixes = simulate_tracks(60, track_count=track_count).fixes.sample(frac=1, random_state=0)
    fixes["w"] = np.random.default_rng(0).choice([0, 1, 2.5, np.nan], len(fixes))
    directory, options = write_dataset(fixes, tmp_path / "in"), {"time": "time", **options}
    with pytest.warns(gd.GeodenseWarning, match="left out"):
        expected = gd.kde(directory, **options)
    with pytest.warns(gd.GeodenseWarning, match="left out"):
        raster = gd.distributed.kde(
            directory, client=client, tile_points=300, shuffle_directory=tmp_path, **options
        )
    assert float(raster.bandwidth) == pytest.approx(float(expected.bandwidth), rel=1e-9)
    assert raster.unit == expected.unit and raster.tags == pytest.approx(expected.tags)
    np.testing.assert_allclose(raster.values, expected.values, atol=1e-5 * expected.values.max())
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
