"""Growth of hulls, `count_in` and contours on adversarial layouts: four times the input size."""

import warnings
from functools import partial

import numpy as np
import shapely
from pyproj import CRS

import geodense as gd
from benchmarks.harness import format_milliseconds, measure_interleaved, print_header, print_row
from geodense.cluster.parameters import HdbscanParameters
from geodense.inputs.points import resolve_points
from geodense.raster.grid import RasterGrid
from geodense.raster.value_kind import ValueKind


def from_polar(radii, turns):
    return np.column_stack([radii * np.cos(2 * np.pi * turns), radii * np.sin(2 * np.pi * turns)])


def generate_hull_layouts(count):
    steps, rng = np.arange(count), np.random.default_rng(0)
    fractions, lattice = steps / count, np.column_stack(np.divmod(steps, int(count**0.5)))
    return {
        "circle": from_polar(1000, fractions),
        "arc": from_polar(1000, fractions / 3),
        "circle and its center": from_polar(1000.0 * (steps > 0), fractions),
        "two circles": from_polar(1000 + steps % 2 * 10, fractions),
        "spiral": from_polar(1000 * fractions, 20 * fractions),
        "parabola": np.column_stack([fractions, fractions**2]) * 1000,
        "lattice": lattice,
        "rotated lattice": lattice @ [[0.6, 0.8], [-0.8, 0.6]],
        "comb": np.column_stack([steps % 20 * 50, fractions * 1000]),
        "two skew lines": from_polar(1000 * fractions + 50, steps % 2 / 5 + 0.03),
        "line and a point": np.vstack([np.outer(fractions, [1000, 300]), [[0, 500]]]),
        "duplicates": rng.integers(0, 30, (count, 2)),
    }


def create_hull_calls(count):
    calls = {}
    for name, xy in generate_hull_layouts(count).items():
        labels = np.zeros(len(xy), int)
        result = gd.Clustering(resolve_points(xy), labels, HdbscanParameters(2, 2))
        calls[f"concave hull, {name}"] = partial(result.clusters, hull="concave")
    return calls


def generate_zone_layouts(edge_count):
    steps = np.arange(edge_count)
    fractions, is_odd = steps / edge_count, steps % 2
    south = np.linspace(-2, 2, edge_count // 4 + 1)
    corners = [(-1, south[:-1] - 1), (1, south[:-1] + 1), (1, south[1:] + 1), (-1, south[1:] - 1)]
    strips = np.array([np.broadcast_arrays(*corner) for corner in corners]).transpose(2, 0, 1)
    teeth = np.column_stack([2 * fractions - 1.5 + is_odd, 2 * is_odd - 1])
    turns = fractions[::2] * edge_count / 32
    arms = [from_polar((turns + offset) / turns[-1], turns) for offset in (1.5, 1)]
    return {
        "star": [shapely.Polygon(from_polar(1 - 0.9 * is_odd, fractions))],
        "diagonal strips": shapely.polygons(strips),
        "crossing strips": shapely.polygons(np.vstack([strips[::2], strips[::2] * [-1, 1]])),
        "slanted comb": [shapely.Polygon(np.vstack([teeth, [[3, -2], [-2, -2]]]))],
        "spiral": [shapely.Polygon(np.vstack([arms[0], arms[1][::-1]]))],
        "concentric rings": shapely.buffer(shapely.Point(0, 0), fractions[1::32]),
    }


def create_count_calls(count):
    xy = np.random.default_rng(0).uniform(-1, 1, (count, 2))
    layouts = generate_zone_layouts(count // 10)
    calls = {
        f"count_in, {name}": partial(gd.count_in, xy, zones) for name, zones in layouts.items()
    }
    calls["count_in, star, rounded points"] = partial(gd.count_in, xy.round(2), layouts["star"])
    return calls


def create_contour_calls(count):
    side, rng = int(count**0.5), np.random.default_rng(0)
    metric, noise = resolve_points([[0, 0]], crs=4326).metric, rng.random((side, side))
    local, world = (
        RasterGrid(west, 5, width / side, 10 / side, noise.shape, CRS(4326))
        for west, width in ((175, 10), (0, 360))
    )
    rasters = {
        "speckled, across 180°": gd.Raster(noise, local, metric, ""),
        "speckled, 0° to 360°": gd.Raster(noise, world, metric, ""),
        "speckled counts": gd.Raster(noise, local, metric, "", value_kind=ValueKind.COUNT),
        "speckled NaN": gd.Raster(np.where(noise < 0.2, np.nan, noise), local, metric, ""),
        "diagonal stripes": gd.Raster(np.indices(noise.shape).sum(0) // 2 % 2, local, metric, ""),
    }
    calls = {f"contours, {name}": partial(raster.contours, 0.4) for name, raster in rasters.items()}
    calls["contours, exploded"] = partial(rasters["speckled counts"].contours, 0.4, explode=True)
    return calls


def main(quick):
    count = 25_000 if quick else 100_000
    columns = f"{count:,}: ms", f"{4 * count:,}: ms", "ratio"
    print_header(
        "Growth with points or pixels; polygons have a tenth as many edges", "case", *columns
    )
    with warnings.catch_warnings(action="ignore", category=gd.GeodenseWarning):
        for create_calls in (create_hull_calls, create_count_calls, create_contour_calls):
            small_calls, large_calls = create_calls(count), create_calls(4 * count)
            for name, small_call in small_calls.items():
                small_call()
                small, large = measure_interleaved(small_call, large_calls[name], budget=0.2)
                print_row(name, *map(format_milliseconds, (small, large)), f"{large / small:.1f}×")
