"""Concatenate the layers of several files or KML folders."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyproj import CRS

from geodense.errors import InputError, Parameter
from geodense.io import pandas_conversion
from geodense.io.layer import TableLayer
from geodense.io.names import make_unique_name
from geodense.io.tabular.number_parsing import get_decimal_separator, is_text
from geodense.io.tabular.type_inference import UNTYPED_KEY, infer_types


def concatenate_layers(layers: Mapping[str, TableLayer], key_column: str | None) -> TableLayer:
    """Join the rows of `layers`, with each one's key in `key_column`. Absent columns are null."""
    first_key, first = next(iter(layers.items()))
    attribute_names = {
        name
        for layer in layers.values()
        for name in layer.column_names
        if name != layer.geometry_name
    }
    geometry_name = make_unique_name(first.geometry_name, attribute_names)
    tables, other_geometries = [], dict(first.other_geometries)
    for key, layer in layers.items():
        validate_same_crs(key, layer.crs, first_key, first.crs)
        table = pandas_conversion.reset_index(layer.table)
        tables.append(table.rename_columns({layer.geometry_name: geometry_name}))
        other_geometries |= layer.other_geometries
    table = _concatenate_tables(tables)
    if key_column is not None:
        indices = np.repeat(np.arange(len(layers)), [len(layer) for layer in layers.values()])
        name = make_unique_name(key_column, table.column_names)
        table = table.append_column(name, pa.array(list(layers)).take(indices))
    if first.column_names[-1] == first.geometry_name:
        table = table.drop_columns(geometry_name).append_column(geometry_name, table[geometry_name])
    coordinates = [layer.xy for layer in layers.values() if layer.xy is not None]
    xy = np.concatenate(coordinates) if len(coordinates) == len(layers) else None
    return replace(
        first, table=table, geometry_name=geometry_name, other_geometries=other_geometries, xy=xy
    )


def concatenate_untyped_layers(
    layers: Mapping[str, TableLayer], key_column: str | None
) -> TableLayer:
    """Like `concatenate_layers`, but infer the types of the text columns from all `layers`.

    So 1.1 in one file and 1.10 in another stay distinct. A column whose decimal separator
    differs between the files, or whose type a file declares, is converted file by file.
    """
    separators: dict[str, set[str | None]] = defaultdict(set)
    typed_names: set[str] = set()
    for layer in layers.values():
        if not _is_untyped(layer):
            typed_names.update(layer.column_names)
        for field in layer.table.schema:
            separators[field.name].add(get_decimal_separator(field))
    joint_names = {name for name, values in separators.items() if len(values) == 1} - typed_names
    layer = concatenate_layers(
        {
            key: _infer_types(layer, joint_names) if _is_untyped(layer) else layer
            for key, layer in layers.items()
        },
        key_column,
    )
    return _infer_types(layer, set(layer.column_names) - joint_names)


def validate_same_crs(
    name: object, crs: CRS | None, other_name: object, other_crs: CRS | None
) -> None:
    """Raise `InputError` unless the files `name` and `other_name` have the same CRS."""
    is_same = (
        crs.equals(other_crs, ignore_axis_order=True) if crs and other_crs else crs is other_crs
    )
    if not is_same:
        raise InputError(
            t"The CRS of {name} is {crs.name if crs else 'missing'}, but that of "
            t"{other_name} is {other_crs.name if other_crs else 'missing'}. "
            t"Reproject the files to one CRS first."
        )


def _is_untyped(layer: TableLayer) -> bool:
    return UNTYPED_KEY in (layer.table.schema.metadata or {})


def _infer_types(layer: TableLayer, excluded_names: Collection[str]) -> TableLayer:
    return replace(layer, table=infer_types(layer.table, layer.coordinate_columns, excluded_names))


def _concatenate_tables(tables: list[pa.Table]) -> pa.Table:
    """Promote each column to a type that fits all `tables`: text, if it is text in any."""
    text_names = {field.name for table in tables for field in table.schema if is_text(field.type)}
    try:
        tables = [
            table.cast(
                pa.schema(
                    field.with_type(pa.string()) if field.name in text_names else field
                    for field in table.schema
                )
            )
            for table in tables
        ]
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            t"A column has incompatible types in the files ({error}). Give all files the same "
            t"types, or leave the column out with {Parameter('columns')}."
        ) from error
