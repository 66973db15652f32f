import geopandas
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

import geodense as gd
from geodense.hurricane import risk, strikes
from geodense.hurricane.inland import read_inland_distances
from geodense.plot.risk import plot_risk
from tests.brute_force import RADIUS
from tests.brute_force import hurricanes as brute_force
from tests.hurricane.synthetic_tracks import create_random_walk_tracks, create_storm, create_tracks


@pytest.fixture(scope="module")
def counties(reference):
    return gd.read(reference / "us-coastal-state-counties.parquet").set_index("fips")


def create_shapes(centers):
    rings = [shapely.Point(c).buffer(1.1, 2) - shapely.Point(c).buffer(0.7, 2) for c in centers[:4]]
    lines = [shapely.LineString(centers[k : k + 3]) for k in (4, 7)]
    mixed = shapely.GeometryCollection(
        [shapely.Point(centers[10]), shapely.MultiPolygon(rings[:1])]
    )
    return geopandas.GeoSeries([*rings, *lines, mixed], crs=4326)


def sample_distances(shape, unit_vectors):
    """Return the meters from each point to `shape`, whose outline is sampled every 100 m."""
    outline = brute_force.to_unit_vectors(shapely.get_coordinates(shape.segmentize(0.001)))
    chords = KDTree(outline, compact_nodes=False).query(unit_vectors, distance_upper_bound=0.02)[0]
    x, y, z = unit_vectors.T
    lon, lat = np.degrees([np.arctan2(y, x), np.arcsin(z)])
    is_inside = shapely.contains_xy(shape, lon, lat) | shapely.contains_xy(shape, lon + 360, lat)
    return np.where(is_inside, 0, chords * RADIUS)


@pytest.mark.parametrize("center", [(-60, 20), (180, -15)])
@pytest.mark.parametrize("radius", [0, 40_000])
def test_shape_strikes_match_dense_sampling(center, radius):
    tracks, centers = create_random_walk_tracks(5, center)
    shapes = create_shapes(np.column_stack([centers[:, 0] % 360, centers[:, 1]]))
    result, listing = risk(tracks, shapes, radius=radius), strikes(tracks, shapes, radius=radius)
    samples = list(brute_force.sample_tracks(tracks[tracks["season"] == 2000], 1500))
    for shape, count, max_wind in zip(shapes, result["storms"], result["max_wind"], strict=True):
        winds = np.array(
            [w[sample_distances(shape, p) <= max(radius, 200)].max(initial=-1) for p, w in samples]
        )
        assert count == np.sum(winds >= 64)
        assert max_wind == pytest.approx(winds.max(), abs=0.6)
    assert_array_equal(np.bincount(listing["place"], minlength=len(shapes)), result["storms"])
    for row in listing.itertuples():
        position = brute_force.to_unit_vectors(np.array(row.geometry.coords))
        expected = sample_distances(shapes[row.place], position)[0]
        assert row.dist_km * 1000 == pytest.approx(expected, abs=100)
        assert row.dist_km * 1000 <= radius


def test_county_counts_match_known_values(atlantic_tracks, counties):
    places = counties.loc[["12071", "12087", "48167", "37055"]]
    assert risk(atlantic_tracks, places)["storms"].tolist() == [29, 42, 26, 39]
    assert risk(atlantic_tracks, places.to_crs(5070), radius=0)["storms"].tolist() == [
        9,
        20,
        10,
        10,
    ]


def test_tiny_polygon_matches_point(atlantic_tracks):
    lon_lat = np.array([(-80.19, 25.76), (-90.07, 29.95), (-75.53, 35.25), (-70.1, 41.28)])
    polygons = geopandas.GeoSeries(shapely.buffer(shapely.points(lon_lat), 1e-6), crs=4326)
    result, expected = risk(atlantic_tracks, polygons), risk(atlantic_tracks, lon_lat)
    assert_array_equal(result["storms"], expected["storms"])
    assert_allclose(result["max_wind"], expected["max_wind"], atol=0.01)
    assert_allclose(result["influence"], expected["influence"], rtol=0.06)


def test_shapes_keep_missing_and_uncovered_rows():
    shapes = [None, shapely.box(-71, 19, -69, 21), shapely.Polygon(), shapely.box(120, 9, 121, 10)]
    tracks = create_tracks(create_storm("inside", 2000, [(-70, 20)]))
    with pytest.warns(gd.GeodenseWarning, match="1 of 4 places are in|2 of the places have no"):
        result = risk(tracks, geopandas.GeoSeries(shapes, crs=4326), radius=0)
    assert result["storms"].fillna(-1).tolist() == [-1, 1, -1, -1]


def test_points_reject_zero_radius():
    with pytest.raises(gd.InputError, match="only to polygons and lines"):
        risk(create_tracks(), [(-70, 20)], radius=0)


def test_plot_names_threshold_seasons_and_smoothing():
    shapes = geopandas.GeoSeries([shapely.box(-71, 19, -69, 21)], crs=4326)
    result = risk(create_tracks(create_storm("a", 2000, [(-70, 20)])), shapes)
    for column, smoothing in ("smooth_yr", "smoothed over 100 km"), ("return_yr", "not smoothed"):
        ax = plot_risk(result, column=column)
        title = ax.get_title("left") or ax.get_title()
        assert title == f"Storms of 64 kt or more within 50 nmi\n1921 to 2020, {smoothing}"


@pytest.mark.parametrize(
    ("min_wind", "band", "limits"),
    [(64, (100, 200), (0.75, 1.25)), (64, (200, 300), (0.75, 1.25)), (96, (100, 200), (0.75, 1.5))],
)
def test_smoothing_preserves_inland_mean(atlantic_tracks, counties, min_wind, band, limits):
    lon_lat = np.random.default_rng(0).uniform([-100, 25], [-66, 47], (20_000, 2))
    lon_lat = lon_lat[counties.sindex.query(shapely.points(lon_lat), "within")[0]]
    rows, columns = ((lon_lat[:, ::-1] * [-1, 1] + [90, 180]) * 5).astype(int).T
    kilometers = 4.0 * read_inland_distances().grid[rows, columns]
    lon_lat = lon_lat[(kilometers >= band[0]) & (kilometers < band[1])]
    result = risk(atlantic_tracks, lon_lat, min_wind=min_wind)
    assert limits[0] < result["influence"].mean() / result["storms"].mean() < limits[1]


def test_strikes_distance_includes_excluded_segments(atlantic_tracks):
    result = strikes(atlantic_tracks, [(-74.4229, 39.3643)]).set_index("name")
    assert result.loc["SANDY", "dist_km"] == pytest.approx(4, abs=1)


def test_risk_rejects_edge_that_may_cross_antimeridian(global_tracks):
    line = geopandas.GeoSeries([shapely.LineString([(179, -17), (-179, -17)])], crs=4326)
    with pytest.raises(gd.InputError, match=r"Row 0.*179 to -179.*antimeridian"):
        risk(global_tracks, line)
