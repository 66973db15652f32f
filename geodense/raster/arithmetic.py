"""Pixel-wise arithmetic between two rasters on one grid, or between a raster and a number."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geodense.errors import InputError, Parameter
from geodense.raster.grid import RasterGrid
from geodense.raster.support import combine_supports
from geodense.raster.value_kind import ValueKind
lazy from geodense.raster.raster import Raster

#: Grids are equal if their edges differ by at most this fraction of a pixel.
_EDGE_TOLERANCE = 1e-6


def validate_same_grid(grid: RasterGrid, other_grid: RasterGrid) -> None:
    """Raise `InputError` unless the two grids have the same pixels."""
    tolerance = _EDGE_TOLERANCE * min(grid.pixel_width, grid.pixel_height)
    crs, other_crs = grid.crs, other_grid.crs
    if not (
        grid.shape == other_grid.shape
        and np.allclose(grid.bounds, other_grid.bounds, rtol=0, atol=tolerance)
        and (crs is other_crs or (crs and crs.equals(other_crs, ignore_axis_order=True)))
    ):
        raise InputError(
            t"The rasters have different grids: {_describe_grid(grid)}, and "
            t"{_describe_grid(other_grid)}. Compute one with {Parameter('like')} set to the other."
        )


def combine_rasters(ufunc: np.ufunc, left: Raster, right: Raster) -> Raster:
    """Apply `ufunc`, which is `np.add`, `np.subtract`, `np.multiply` or `np.divide`."""
    validate_same_grid(left.grid, right.grid)
    kinds, unit, total_mass = (left.value_kind, right.value_kind), left.unit, None
    if ufunc is np.divide and left.unit == right.unit:
        unit, value_kind = "ratio", ValueKind.RATIO
    elif ufunc is not np.subtract and ufunc is not np.add:
        if right.value_kind is ValueKind.RATIO:
            value_kind = left.value_kind
        elif ufunc is np.multiply and left.value_kind is ValueKind.RATIO:
            unit, value_kind = right.unit, right.value_kind
        else:
            unit = f"({left.unit}) {'/' if ufunc is np.divide else '×'} ({right.unit})"
            value_kind = ValueKind.COUNT if set(kinds) == {ValueKind.COUNT} else ValueKind.DENSITY
    elif left.unit != right.unit:
        raise InputError(
            t"Cannot {ufunc.__name__} rasters in {left.unit!r} and {right.unit!r}. Compute both "
            t"with the same {Parameter('scale')}, or combine their `values`."
        )
    elif ValueKind.COUNT in kinds:
        value_kind = ValueKind.COUNT
    elif ufunc is np.subtract or ValueKind.DIFFERENCE in kinds:
        value_kind = ValueKind.DIFFERENCE
    else:
        value_kind = left.value_kind
    if ufunc is np.add and left.total_mass and right.total_mass:
        total_mass = left.total_mass + right.total_mass
    return replace(
        left,
        support=combine_supports(left, right),
        values=_apply_ufunc(ufunc, left.values, right.values),
        unit=unit,
        bandwidth=left.bandwidth if left.bandwidth == right.bandwidth else None,
        tags={},
        value_kind=value_kind,
        total_mass=total_mass,
    )


def combine_with_number(
    ufunc: np.ufunc, raster: Raster, number: float, *, is_reflected: bool = False
) -> Raster:
    """Apply `ufunc` to `raster` and `number`, in the opposite order if `is_reflected`."""
    operands = (number, raster.values) if is_reflected else (raster.values, number)
    unit, value_kind, total_mass = raster.unit, raster.value_kind, None
    if ufunc is np.divide and is_reflected:
        if value_kind is not ValueKind.RATIO:
            unit, value_kind = f"1 / ({unit})", ValueKind.DENSITY
    elif ufunc is np.multiply or ufunc is np.divide:
        if raster.total_mass and number > 0:
            total_mass = float(ufunc(raster.total_mass, number))
        if number < 0 and value_kind is not ValueKind.COUNT:
            value_kind = ValueKind.DIFFERENCE
    elif ufunc is np.subtract and value_kind is not ValueKind.COUNT:
        value_kind = ValueKind.DIFFERENCE
    elif ufunc is np.add and not number:  # The start value of `sum`.
        total_mass = raster.total_mass
    values = _apply_ufunc(ufunc, *operands)
    return replace(
        raster,
        values=values,
        unit=unit,
        tags={},
        value_kind=value_kind,
        total_mass=total_mass,
    )


def _apply_ufunc(ufunc: np.ufunc, *operands: NDArray[Any] | float) -> NDArray[Any]:
    """Compute in float64, where float32 could overflow or integers wrap. x / 0 is NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        values = ufunc(*operands, dtype=np.float64)
    if ufunc is np.divide:
        np.copyto(values, np.nan, where=np.equal(operands[1], 0))
    return values


def _describe_grid(grid: RasterGrid) -> str:
    bounds = ", ".join(f"{edge:.8g}" for edge in grid.bounds)
    crs_name = grid.crs.name if grid.crs else "plain x, y"
    return f"{grid.shape[0]:,} × {grid.shape[1]:,} pixels over ({bounds}) in {crs_name}"
