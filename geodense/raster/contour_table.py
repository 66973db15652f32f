"""The result of `Raster.contours`: level selection, and one row per region or polygon."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
lazy import geopandas
lazy import shapely

from geodense.errors import InputError, Parameter, emit_warning
from geodense.geometry.areas import compute_polygon_areas, get_area_column
from geodense.raster.contours import SuperlevelSet
from geodense.raster.mass_levels import compute_mass_above, find_levels_for_fractions
from geodense.raster.tiles import TiledRaster
from geodense.raster.value_kind import ValueKind
from geodense.typing import FloatArray
lazy from geodense.raster.raster import Raster

DEFAULT_SHARES = (0.5, 0.95)
#: The kinds of value that have no shares: twice the average; gale, hurricane and major hurricane.
_DEFAULT_LEVELS = {ValueKind.RATIO: (2,), ValueKind.WIND_SPEED: (34, 64, 96)}


def create_contour_table(
    raster: Raster,
    tiled: TiledRaster,
    levels: ArrayLike | None,
    shares: ArrayLike | None,
    explode: bool,
) -> geopandas.GeoDataFrame:
    """Return the regions of `raster`, whose hot spots are the maxima of `tiled`."""
    kind = raster.value_kind
    has_shares = kind not in _DEFAULT_LEVELS
    if levels is not None and shares is not None:
        raise InputError(
            t"{Parameter('levels', levels)} and {Parameter('shares', shares)} are mutually "
            t"exclusive; omit one of them."
        )
    if shares is not None and not has_shares:
        raise InputError(
            t"{Parameter('shares', shares)} is undefined for {kind.value}; give "
            t"{Parameter('levels')}, such as {_DEFAULT_LEVELS[kind][0]}."
        )
    fractions = None
    if levels is None and has_shares:
        thresholds, fractions = _select_thresholds(tiled, shares, raster.total_mass)
    else:
        thresholds = _validate_levels(_DEFAULT_LEVELS[kind] if levels is None else levels, raster)
    is_inverted = kind is ValueKind.RETURN_PERIOD
    with np.errstate(divide="ignore"):
        level_values = 1 / thresholds if is_inverted and fractions is not None else thresholds
        thresholds = 1 / thresholds if is_inverted and fractions is None else thresholds

    row_levels, row_shares, regions = [], [], list[shapely.Geometry]()
    for index, threshold in enumerate(thresholds):
        source = replace(tiled, values=-tiled.values) if threshold < 0 else tiled
        region = SuperlevelSet(source, abs(threshold))
        geometries = region.to_components() if explode else [region.to_geometry()]
        if not len(geometries) or geometries[0].is_empty:
            continue
        regions.extend(geometries)
        row_levels += [level_values[index]] * len(geometries)
        if fractions is not None and not explode and not tiled.is_count:
            row_shares.append(fractions[index])
        elif has_shares:  # Tied counts can make a region much larger than requested.
            masses = (
                region.compute_component_masses()
                if explode
                else [compute_mass_above(source, abs(threshold))]
            )
            total_mass = max(compute_mass_above(source, 0), raster.total_mass or 0)
            row_shares += [mass / total_mass for mass in masses]
    geometry = np.array(regions, np.object_)
    columns = {
        "level": np.array(row_levels, float),
        **({"share": np.array(row_shares, float)} if has_shares else {}),
        get_area_column(raster.metric): compute_polygon_areas(geometry, raster.crs, raster.metric),
    }
    return geopandas.GeoDataFrame(columns, geometry=geometry, crs=raster.crs)


def _select_thresholds(
    tiled: TiledRaster, shares: ArrayLike | None, total_mass: float | None
) -> tuple[FloatArray, FloatArray]:
    """Return the threshold for each of `shares`, and the share that it attains."""
    shares = DEFAULT_SHARES if shares is None else shares
    fractions = _to_numbers(shares)
    if not ((fractions > 0) & (fractions < 1)).all():
        raise InputError(
            t"{Parameter('shares', shares)} is invalid. Give numbers between 0 and 1, such as 0.95."
        )
    thresholds, coverage = find_levels_for_fractions(tiled, fractions, total_mass or 0)
    if (fractions > coverage).any():
        emit_warning(
            t"The raster holds {coverage:.2%} of the total weight, so the region for a share of "
            t"{fractions.max():g} holds only that. Compute it with wider {Parameter('bounds')}."
        )
    return thresholds, np.minimum(fractions, coverage)


def _validate_levels(levels: ArrayLike, raster: Raster) -> FloatArray:
    numbers = _to_numbers(levels)
    is_signed = raster.value_kind is ValueKind.DIFFERENCE or (
        (numbers < 0).any() and (raster.values < 0).any()
    )
    magnitudes = np.abs(numbers) if is_signed else numbers
    if not ((magnitudes > 0) & (magnitudes < np.inf)).all():
        expected = "numbers other than 0" if is_signed else "numbers above 0"
        raise InputError(t"{Parameter('levels', levels)} is invalid. Give {expected}.")
    return numbers


def _to_numbers(value: ArrayLike) -> FloatArray:
    """Return `value` as a 1-D array, or NaN if it is not one or more numbers."""
    try:
        numbers = np.array(value, dtype=float, ndmin=1)
    except TypeError, ValueError:
        return np.array([np.nan])
    return numbers if numbers.ndim == 1 else np.array([np.nan])
