"""The `Layer` interface, and its implementations over Arrow, GeoPandas and NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyproj import CRS
lazy import geopandas
lazy import pandas as pd
lazy from geopandas.array import GeometryArray, GeometryDtype

from geodense.errors import InputError, emit_warning
from geodense.io import geometry_encoding, pandas_conversion
from geodense.io.names import find_name, make_unique_name
from geodense.io.placeholders import KEEP_ZEROS_KEY, nullify_placeholders
from geodense.io.tabular.number_parsing import DECIMAL_KEY, get_decimal_separator
from geodense.typing import FloatArray, IntArray
from geodense.typing import GeometryArray as ShapelyArray


class Layer(ABC):
    """An immutable table with a geometry for each row."""

    crs: CRS | None
    #: Whether rows at exactly 0°, 0° are positions. None leaves it to `resolve_points`.
    keep_zeros: bool | None = None
    #: The columns of the source table that the geometry was read from.
    coordinate_columns: tuple[str, ...] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def column_names(self) -> list[Any]: ...

    @property
    def index(self) -> pd.Index | None:
        """The row labels of the pandas object that the layer came from, if any."""
        return None

    @abstractmethod
    def get_coordinates(self) -> FloatArray:
        """Return the (n, 2) coordinates, NaN where null. Raise `InputError` for non-points."""

    @abstractmethod
    def get_geometries(self) -> ShapelyArray:
        """Return the Shapely geometry of each row, None where null."""

    @abstractmethod
    def get_column(self, name: str) -> pd.Series:
        """Return the column `name`. Raise `InputError` if there is none."""

    @abstractmethod
    def get_attributes(self, rows: IntArray) -> pd.DataFrame:
        """Return the rows at the indices `rows`, without the active geometry."""

    @abstractmethod
    def with_columns(self, columns: Mapping[str, Any]) -> Layer:
        """Append `columns`. Rename, with a warning, any column whose name conflicts."""

    @abstractmethod
    def with_crs(self, crs: CRS) -> Layer:
        """Return a copy with `crs` assigned, without reprojecting."""

    @abstractmethod
    def to_frame(self) -> geopandas.GeoDataFrame: ...

    @abstractmethod
    def to_table(self) -> TableLayer:
        """Convert to Arrow, from which every format is written."""


@dataclass(frozen=True, eq=False)
class TableLayer(Layer):
    """A layer backed by an Arrow table, whose column `geometry_name` is WKB."""

    table: pa.Table
    geometry_name: str
    crs: CRS | None
    #: The CRS of each additional WKB column.
    other_geometries: Mapping[str, CRS | None] = field(default_factory=dict)
    #: The coordinates, if the geometry was created from them.
    xy: FloatArray | None = None
    coordinate_columns: tuple[str, ...] = ()
    keep_zeros: bool | None = field(default=None, kw_only=True)

    @property
    def wkb(self) -> pa.ChunkedArray:
        return self.table[self.geometry_name]

    @property
    def geometries(self) -> dict[str, CRS | None]:
        return {self.geometry_name: self.crs, **self.other_geometries}

    def __len__(self) -> int:
        return len(self.table)

    @property
    def column_names(self) -> list[Any]:
        return list(self.table.column_names)

    def get_coordinates(self) -> FloatArray:
        return geometry_encoding.wkb_to_coordinates(self.wkb) if self.xy is None else self.xy

    def get_geometries(self) -> ShapelyArray:
        return np.asarray(self._get_geometry_array(self.geometry_name))

    def get_column(self, name: str) -> pd.Series:
        attribute_names = [n for n in self.table.column_names if n not in self.geometries]
        name = find_name(name, attribute_names)
        column = pandas_conversion.to_series(self.table[name]).rename(name)
        if decimal := get_decimal_separator(self.table.field(name)):
            column.attrs[DECIMAL_KEY] = decimal
        return column

    def get_attributes(self, rows: IntArray) -> pd.DataFrame:
        subset = replace(self, table=self.table.take(rows), xy=None).to_frame()
        return pd.DataFrame(subset.drop(columns=self.geometry_name))

    def with_columns(self, columns: Mapping[str, Any]) -> TableLayer:
        renames = _rename_conflicting_columns(self.table.column_names, columns)
        table = pandas_conversion.rename_columns(
            self.table, [renames.get(name, name) for name in self.table.column_names]
        )
        for name, values in columns.items():
            table = table.append_column(name, pandas_conversion.to_arrow_array(values))
        other_geometries = {
            renames.get(name, name): crs for name, crs in self.other_geometries.items()
        }
        active_name = renames.get(self.geometry_name, self.geometry_name)
        return replace(
            self, table=table, geometry_name=active_name, other_geometries=other_geometries
        )

    def with_crs(self, crs: CRS) -> TableLayer:
        return replace(self, crs=crs)

    def to_frame(self) -> geopandas.GeoDataFrame:
        frame = pandas_conversion.to_pandas(self.table.drop_columns(list(self.geometries)))
        names = [n for n in self.table.column_names if n in frame or n in self.geometries]
        for index, name in enumerate(names):
            if name in self.geometries:
                frame.insert(index, name, self._get_geometry_array(name))
        result = geopandas.GeoDataFrame(frame, geometry=self.geometry_name, copy=False)
        if decimal := next(filter(None, map(get_decimal_separator, self.table.schema)), None):
            result.attrs[DECIMAL_KEY] = decimal
        if self.keep_zeros:
            result.attrs[KEEP_ZEROS_KEY] = True
        return result

    def to_table(self) -> TableLayer:
        return self

    def _get_geometry_array(self, name: str) -> GeometryArray:
        if name == self.geometry_name and self.xy is not None:
            return GeometryArray(geometry_encoding.coordinates_to_geometries(self.xy), self.crs)
        return GeometryArray(
            geometry_encoding.wkb_to_geometries(self.table[name]), self.geometries[name]
        )


class FrameLayer(Layer):
    """A layer backed by a GeoDataFrame."""

    def __init__(self, frame: geopandas.GeoDataFrame) -> None:
        if frame.active_geometry_name not in frame.columns:
            raise InputError("The GeoDataFrame has no active geometry; call set_geometry() first.")
        self.frame = self._source = frame
        self._geometry_array = frame[frame.active_geometry_name].array
        self.crs = self._geometry_array.crs
        self.keep_zeros = frame.attrs.get(KEEP_ZEROS_KEY)

    def __len__(self) -> int:
        return len(self._geometry_array)

    @property
    def column_names(self) -> list[Any]:
        return list(self._source.columns)

    @property
    def index(self) -> pd.Index:
        return self._source.index

    def get_coordinates(self) -> FloatArray:
        return geometry_encoding.geometries_to_coordinates(self.get_geometries())

    def get_geometries(self) -> ShapelyArray:
        return np.asarray(self._geometry_array)

    def get_column(self, name: str) -> pd.Series:
        if name in self._source.index.names and name not in self._source.columns:
            return self._source.index.get_level_values(name).to_series()
        return self._source[find_name(name, self._source.columns)]

    def get_attributes(self, rows: IntArray) -> pd.DataFrame:
        return pd.DataFrame(self.frame.drop(columns=self.frame.active_geometry_name).iloc[rows])

    def with_columns(self, columns: Mapping[str, Any]) -> Layer:
        frame, active_name = self.frame, self.frame.active_geometry_name
        if renames := _rename_conflicting_columns(frame.columns.tolist(), columns):
            frame = frame.rename(columns=renames).set_geometry(
                renames.get(active_name, active_name)
            )
        arrays = {name: pandas_conversion.to_pandas_array(item) for name, item in columns.items()}
        added = pd.DataFrame(arrays, frame.index)
        added.columns.name = frame.columns.name
        joined = pd.concat([frame, added], axis=1)  # several times faster than assign
        joined.attrs = frame.attrs
        return FrameLayer(joined)

    def with_crs(self, crs: CRS) -> Layer:
        return FrameLayer(self.frame.set_crs(crs))

    def to_frame(self) -> geopandas.GeoDataFrame:
        return self.frame

    def to_table(self) -> TableLayer:
        frame = pd.DataFrame(self.frame)
        geometry_indices = [
            i for i, dtype in enumerate(frame.dtypes) if isinstance(dtype, GeometryDtype)
        ]
        # An index level named like a geometry column would become a duplicate column.
        level_names = [
            None if name in frame.columns[geometry_indices] else name for name in frame.index.names
        ]
        table = pandas_conversion.to_arrow(
            frame.drop(columns=frame.columns[geometry_indices]).rename_axis(level_names)
        )
        crs_by_column = {}
        for index in geometry_indices:
            name, geometries = str(frame.columns[index]), frame.iloc[:, index].array
            wkb = geometry_encoding.geometries_to_wkb(np.asarray(geometries))
            if not table.num_columns:  # a table without columns may have lost its row count
                table = pa.table({name: wkb}, metadata=table.schema.metadata)
            else:
                table = table.add_column(index, name, wkb)
            crs_by_column[name] = geometries.crs
        active_name = str(self.frame.active_geometry_name)
        return TableLayer(
            table,
            active_name,
            crs_by_column.pop(active_name),
            crs_by_column,
            keep_zeros=self.keep_zeros,
        )


class CoordinateFrameLayer(FrameLayer):
    """A layer backed by a DataFrame with coordinate columns. Geometries are created on demand."""

    def __init__(
        self,
        source: pd.DataFrame,
        xy: FloatArray,
        crs: CRS | None,
        coordinate_columns: tuple[str, ...],
    ) -> None:
        self._source = source.copy(deep=False)
        self._xy = xy
        self.crs = crs
        self.coordinate_columns = coordinate_columns
        self.keep_zeros = source.attrs.get(KEEP_ZEROS_KEY)

    @cached_property
    def frame(self) -> geopandas.GeoDataFrame:
        is_lon_lat = self.crs is not None and self.crs.is_geographic
        xy = nullify_placeholders(self._xy) if is_lon_lat else self._xy
        frame = ArrayLayer(xy, self.crs, self._source).to_frame()
        frame.attrs = self._source.attrs
        return frame

    def __len__(self) -> int:
        return len(self._xy)

    def get_coordinates(self) -> FloatArray:
        return self._xy

    def get_geometries(self) -> ShapelyArray:
        return np.asarray(self.frame.geometry.array)

    def get_attributes(self, rows: IntArray) -> pd.DataFrame:
        return self._source.iloc[rows]

    def with_crs(self, crs: CRS) -> Layer:
        return CoordinateFrameLayer(self._source, self._xy, crs, self.coordinate_columns)


class ArrayLayer(Layer):
    """A layer backed by a coordinate array. Geometries are created only on demand.

    `source` is the DataFrame that `xy` came from, if any. Its index and columns are preserved.
    """

    def __init__(
        self, xy: FloatArray, crs: CRS | None = None, source: pd.DataFrame | None = None
    ) -> None:
        self.xy = xy
        self.crs = crs
        self._source = None if source is None else source.copy(deep=False)

    def __len__(self) -> int:
        return len(self.xy)

    @property
    def column_names(self) -> list[Any]:
        return []

    @property
    def index(self) -> pd.Index | None:
        return None if self._source is None else self._source.index

    def get_coordinates(self) -> FloatArray:
        return self.xy

    def get_geometries(self) -> ShapelyArray:
        return geometry_encoding.coordinates_to_geometries(self.xy)

    def get_column(self, name: str) -> pd.Series:
        raise InputError(t"An array has no column {name!r}; give the values, one for each row.")

    def get_attributes(self, rows: IntArray) -> pd.DataFrame:
        return pd.DataFrame(index=rows) if self._source is None else self._source.iloc[rows]

    def with_columns(self, columns: Mapping[str, Any]) -> Layer:
        layer = self.to_table() if self._source is None else FrameLayer(self.to_frame())
        return layer.with_columns(columns)

    def with_crs(self, crs: CRS) -> Layer:
        return ArrayLayer(self.xy, crs, self._source)

    def to_frame(self) -> geopandas.GeoDataFrame:
        geometries = GeometryArray(self.get_geometries(), self.crs)
        if self._source is None:
            return geopandas.GeoDataFrame(geometry=geometries)
        name = make_unique_name("geometry", self._source.columns)
        return geopandas.GeoDataFrame(self._source.assign(**{name: geometries}), geometry=name)

    def to_table(self) -> TableLayer:
        if self._source is not None:
            return FrameLayer(self.to_frame()).to_table()
        table = pa.table({"geometry": geometry_encoding.coordinates_to_wkb(self.xy)})
        return TableLayer(table, "geometry", self.crs, xy=self.xy)


def _rename_conflicting_columns(names: Iterable[Any], added_names: Iterable[str]) -> dict[str, str]:
    """Return a new name for each of `names` that matches one of `added_names` in any case."""
    added_by_folded_name = {name.casefold(): name for name in added_names}
    renames: dict[str, str] = {}
    for name in names:
        if added_name := added_by_folded_name.get(str(name).casefold()):
            existing_names = [*names, *added_by_folded_name, *renames.values()]
            renames[name] = make_unique_name(name, existing_names)
            emit_warning(
                t"The input column {name!r} is kept as {renames[name]!r}, because it conflicts "
                t"with the output column {added_name!r}."
            )
    return renames
