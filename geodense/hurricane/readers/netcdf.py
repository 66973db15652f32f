"""A reader for IBTrACS version 4 in NetCDF, whose variables are indexed [storm, fix]."""

from typing import Any

import numpy as np
import pandas as pd
lazy import netCDF4

from geodense.errors import InputError
from geodense.hurricane.readers.normalization import RADIUS_COLUMNS
from geodense.hurricane.readers.text_lines import ParsedSource
from geodense.io.filesystem import validate_input_path, wrap_read_errors
from geodense.typing import StrPath

NETCDF_SUFFIXES = (".nc", ".nc4")
_VARIABLES_BY_COLUMN = {
    "storm": "sid",
    "name": "name",
    "season": "season",
    "track_type": "track_type",
    "basin": "basin",
    "time": "iso_time",
    "lon": "lon",
    "lat": "lat",
    "status": "usa_status",
    "wind": "usa_wind",
    "pressure": "usa_pres",
    "record": "usa_record",
    "rmw": "usa_rmw",
}
_REQUIRED_VARIABLES = ("sid", "iso_time", "lon", "lat", "usa_wind")
#: Removes the noise of single precision, so that positions equal those of the CSV edition.
_DECIMALS = 4


def read_ibtracs_netcdf(path: StrPath) -> ParsedSource:
    """Return the fixes of the main tracks, with the winds of the US agencies."""
    path = validate_input_path(path)
    try:
        open_dataset = netCDF4.Dataset
    except ImportError:
        raise InputError(
            "Reading NetCDF needs netCDF4: pip install 'geodense-toolkit[netcdf]'."
        ) from None
    # The library would treat a relative path that looks like a URL as one.
    with wrap_read_errors(path, RuntimeError, ValueError), open_dataset(path.absolute()) as dataset:
        variables = dataset.variables
        if missing_names := [name for name in _REQUIRED_VARIABLES if name not in variables]:
            raise InputError(
                f"The variables {', '.join(missing_names)} are missing, so this is not IBTrACS "
                "version 4. Convert other NetCDF files to a table of fixes."
            )
        dataset.set_auto_chartostring(False)
        fix_indices = np.nonzero(~np.ma.getmaskarray(variables["lat"][:]))
        columns = {
            column: _read_variable(variables[name], fix_indices)
            for column, name in _VARIABLES_BY_COLUMN.items()
            if name in variables
        }
        for knots in (34, 50, 64):
            if (name := f"usa_r{knots}") in variables:
                names = [column for column in RADIUS_COLUMNS if column.startswith(f"r{knots}")]
                columns |= zip(names, _read_variable(variables[name], fix_indices).T, strict=True)
        fixes = pd.DataFrame(columns)
        fixes["time"] = pd.to_datetime(fixes["time"], format="ISO8601").dt.as_unit("us")
    return ParsedSource(fixes)


def _read_variable(variable: Any, fix_indices: tuple[np.ndarray, ...]) -> np.ndarray:
    """Return the value of a variable, per storm or per fix, at each fix."""
    is_text = variable.dtype.kind == "S"
    values = variable[:][fix_indices[: variable.ndim - is_text]]
    if is_text:
        characters = np.ascontiguousarray(np.ma.filled(values, b""))
        return characters.view(f"S{characters.shape[1]}")[:, 0].astype(np.dtypes.StringDType())
    return np.ma.filled(values.astype(float), np.nan).round(_DECIMALS)
