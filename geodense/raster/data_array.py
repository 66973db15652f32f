"""Conversion of a raster to xarray, which is an optional dependency."""

lazy import xarray

from geodense.raster.metadata import encode_tags
lazy from geodense.raster.raster import Raster


def create_data_array(raster: Raster) -> xarray.DataArray:
    """Return `raster` with CF coordinates, and its CRS in the form that rioxarray reads."""
    grid = raster.grid
    tags = encode_tags(raster)
    # NetCDF attributes can be strings and numbers, but not booleans or other objects.
    attributes = {
        name: value if type(value) in (int, float) else str(value) for name, value in tags.items()
    }
    array = xarray.DataArray(
        raster.values,
        coords={"y": grid.y_centers, "x": grid.x_centers},
        dims=("y", "x"),
        name=raster.value_kind.name.lower(),
        attrs={"units": raster.unit, **attributes},
    )
    if grid.crs is None:
        return array
    for axis in grid.crs.cs_to_cf():
        if (name := axis["axis"].lower()) in array.dims:
            array[name].attrs.update(axis)
    geotransform = " ".join(map(str, grid.transform.to_gdal()))
    array.coords["spatial_ref"] = (), 0, {**grid.crs.to_cf(), "GeoTransform": geotransform}
    array.encoding["grid_mapping"] = "spatial_ref"
    return array
