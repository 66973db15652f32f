"""Small inputs with known positions and colors, and assertion helpers, for the plot tests."""

import geopandas
import numpy as np
from matplotlib.text import Text
from pyproj import CRS

from geodense.inputs.points import resolve_points
from geodense.plot import colors
from geodense.plot.projection import create_display_metric
from geodense.raster.grid import RasterGrid
from geodense.raster.raster import Raster
from geodense.raster.value_kind import RETURN_PERIOD_UNIT, ValueKind

INJECTION_TEXT = (
    "</script><script>window.ran=1</script><img src=x onerror='window.ran=1'>`${1}` {{ 7*7 }} {%"
)


def create_clusters(centers, spread, crs=4326, size=60):
    """Return the coordinates, labels and metric of clusters of `size`, `size` - 1, ... points."""
    labels = np.repeat(np.arange(len(centers)), size - np.arange(len(centers)))
    xy = np.array(centers, float)[labels]
    xy += np.random.default_rng(0).uniform(-spread, spread, xy.shape)
    points = resolve_points(xy, crs=crs)
    return points.xy, labels, points.metric


def create_raster(values, west, north, step, crs=None, unit="x", value_kind=ValueKind.DENSITY):
    crs = crs and CRS(crs)
    grid = RasterGrid(west, north, step, step, values.shape, crs)
    return Raster(values, grid, create_display_metric(crs), unit, value_kind=value_kind)


def create_return_period_raster(values, west, north, step, crs=4326):
    return create_raster(
        values, west, north, step, crs, RETURN_PERIOD_UNIT, ValueKind.RETURN_PERIOD
    )


def create_quadrant_raster(west, north, step, crs=4326):
    """Return 20 × 20 return periods: 3 and 30 years in the north, inf and NaN in the south."""
    values = np.kron([[3, 30], [np.inf, np.nan]], np.ones((10, 10)))
    return create_return_period_raster(values, west, north, step, crs)


def create_risk_layer(**extra_columns):
    """Return three locations: with frequent strikes, with none, and not covered."""
    columns = {"storms": [30, 0, None], "smooth_yr": [4.0, None, None], **extra_columns}
    points = geopandas.points_from_xy([-80, -70, -60], [25, 30, 35])
    return geopandas.GeoDataFrame(columns, geometry=points, crs=4326)


def get_texts(ax):
    """Draw the figure of `ax`, and return all of its visible text."""
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.figure.findobj(Text) if text.get_visible()]


def has_color(pixel, color):
    """Return whether `pixel` matches `color` composited over white."""
    *rgb, alpha = colors.parse_rgba(color)
    expected = 255 + (np.array(rgb) - 255) * alpha / 255
    return np.abs(np.array(pixel[:3], float) - expected).max() <= 6
