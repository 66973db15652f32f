"""The classes, names and extent of the locations on a hurricane map."""

from typing import Literal, get_args

import geopandas
import numpy as np
from numpy.typing import NDArray

from geodense.errors import InputError, Parameter, validate_choice
from geodense.geometry.crs import LON_LAT
from geodense.plot import colors
from geodense.plot.projection import DisplayProjection
from geodense.plot.resampling import are_inside_grid, to_pixel_positions
from geodense.raster.raster import Raster
from geodense.typing import FloatArray, IntArray

type ReturnPeriodColumn = Literal["smooth_yr", "return_yr", "return_lo", "return_hi"]

_RETURN_PERIOD_COLUMNS = get_args(ReturnPeriodColumn.__value__)
RISK_COLUMNS = ("storms", *_RETURN_PERIOD_COLUMNS, "influence", "chance", "max_wind", "seasons")
#: With more locations than this, the default extent covers only those at risk.
MAX_UNFILTERED_LOCATIONS = 200


def classify_locations(
    places: geopandas.GeoDataFrame, column: str
) -> tuple[FloatArray, NDArray[np.uint8], IntArray]:
    """Return the lon/lat, risk class and row index of each row of `places` with a geometry."""
    validate_choice("column", column, _RETURN_PERIOD_COLUMNS)
    if not {column, "storms"} <= set(getattr(places, "columns", ())):
        raise InputError(
            t"{Parameter('places')} must have the columns storms and {column}; "
            t"pass the result of hurricane.risk()."
        )
    years = places[column].to_numpy(float, na_value=np.nan)
    # A covered location without a return period had no strike.
    years = np.where(places["storms"].isna(), np.nan, np.where(np.isnan(years), np.inf, years))
    points = places.geometry.representative_point().to_crs(LON_LAT)
    lon_lat = points.bounds.to_numpy()[:, :2]
    rows = np.flatnonzero(np.isfinite(lon_lat).all(axis=1))
    return lon_lat[rows], colors.classify_return_periods(years[rows]), rows


def resolve_name_column(places: geopandas.GeoDataFrame, names: str | None) -> str | None:
    """Validate `names` or, if it is None, find a column called "name" in any letter case."""
    if names is not None:
        validate_choice("names", names, [str(column) for column in places.columns])
        return names
    return next((column for column in places.columns if str(column).lower() == "name"), None)


def select_extent_locations(
    lon_lat: FloatArray, classes: NDArray[np.uint8], raster: Raster | None
) -> FloatArray:
    """Return the locations that set the default extent: all, or of many, those at risk."""
    is_at_risk = classes < len(colors.RISK_PALETTE) - 1
    if raster is not None:
        positions = to_pixel_positions(raster.grid, DisplayProjection(LON_LAT), lon_lat)
        is_at_risk &= are_inside_grid(raster.grid, positions)
    if len(lon_lat) > MAX_UNFILTERED_LOCATIONS and is_at_risk.any():
        return lon_lat[is_at_risk]
    return lon_lat
