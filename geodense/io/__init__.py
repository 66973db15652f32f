"""Read and write layers, tables and rasters."""

lazy from geodense.io.atomic_write import write_atomically, write_transaction
lazy from geodense.io.filesystem import to_location
lazy from geodense.io.geometry_encoding import NonPointGeometryError
lazy from geodense.io.layer import ArrayLayer, Layer, TableLayer
lazy from geodense.io.pandas_conversion import CategoricalColumn
lazy from geodense.io.reading import read, read_layer, resolve_layer
lazy from geodense.io.tabular.coordinate_columns import create_table_layer
lazy from geodense.io.writing import validate_output_format, write, write_layers

__all__ = [
    "ArrayLayer",
    "CategoricalColumn",
    "Layer",
    "NonPointGeometryError",
    "TableLayer",
    "create_table_layer",
    "read",
    "read_layer",
    "resolve_layer",
    "to_location",
    "validate_output_format",
    "write",
    "write_atomically",
    "write_layers",
    "write_transaction",
]
