"""Type aliases. A `type` statement is evaluated on first use, so this module imports nothing."""

lazy import datetime
lazy import os
lazy from collections.abc import Sequence
lazy from typing import Any, Literal

lazy import geopandas
lazy import numpy as np
lazy import pandas as pd
lazy import pyproj
lazy import shapely
lazy from numpy.typing import NDArray

lazy from geodense.inputs.point_set import PointSet
lazy from geodense.io.layer import Layer
lazy from geodense.io.reading import ArrowExportable
lazy from geodense.raster.raster import Raster

type FloatArray = NDArray[np.float64]
type Float32Array = NDArray[np.float32]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
#: Shapely geometries.
type GeometryArray = NDArray[np.object_]
#: West, south, east, north.
type Bounds = tuple[float, float, float, float]

type StrPath = str | os.PathLike[str]
#: A vector layer, or the path of one.
type LayerLike = geopandas.GeoDataFrame | geopandas.GeoSeries | StrPath | Layer
#: A point layer, a table with coordinate columns, or an (n, 2) array of x, y (lon, lat).
type PointsLike = (
    LayerLike
    | pd.DataFrame
    | NDArray[Any]
    | Sequence[Sequence[float]]
    | PointSet
    | Sequence[StrPath]
    | ArrowExportable
)
#: A polygon layer, its path, or shapely polygons.
type PolygonsLike = LayerLike | shapely.Geometry | Sequence[shapely.Geometry]
#: A column name, or one value per row.
type ColumnLike = str | pd.Series | pd.Index | NDArray[Any] | Sequence[Any]
#: A column of times, or the names of a date column and a time-of-day column.
type TimeLike = ColumnLike | tuple[str, str]
#: A `Raster`, or the path of a GeoTIFF.
type RasterLike = Raster | StrPath
#: West, south, east, north.
type BoundsLike = Sequence[float] | NDArray[Any]
#: An EPSG code, a string such as "EPSG:4326", or a `pyproj.CRS`.
type CRSLike = int | str | pyproj.CRS
#: A string with a unit, such as "100 m", or a number.
type DistanceLike = str | float
#: A string with a unit, such as "0.5 kt", or a number.
type SpeedLike = str | float
#: A string with a unit, such as "15 min", or a timedelta.
type DurationLike = str | datetime.timedelta | np.timedelta64
#: A distance, or the name of a selector: "auto" or "scott".
type BandwidthLike = DistanceLike

type MetricName = Literal["auto", "haversine", "projected"]
type DateOrder = Literal["dmy", "mdy"]
type BorderRule = Literal["first", "nearest", "noise"]
type HullType = Literal["convex", "concave"]
type DensityScale = Literal["influence", "intensity", "probability"]
