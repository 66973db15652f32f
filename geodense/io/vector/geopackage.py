"""Write layers and their styles to a GeoPackage, preserving its other contents."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from geodense.errors import FileError
from geodense.io.atomic_write import write_transaction
from geodense.io.filesystem import Location, expand_location, wrap_write_errors
from geodense.io.layer import TableLayer
from geodense.io.names import format_names
from geodense.io.vector.gdal_paths import GDAL_ERRORS
from geodense.io.vector.gdal_writing import forward_gdal_warnings, write_geopackage_layer
from geodense.typing import StrPath

_STYLE_NAME = "geodense"
_CREATE_STYLES_SQL = """
CREATE TABLE IF NOT EXISTS layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    f_table_catalog TEXT(256), f_table_schema TEXT(256), f_table_name TEXT(256),
    f_geometry_column TEXT(256), styleName TEXT(30), styleQML TEXT, styleSLD TEXT,
    useAsDefault BOOLEAN, description TEXT, owner TEXT(30), ui TEXT(30),
    update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
);
INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier, srs_id)
VALUES ('layer_styles', 'attributes', 'layer_styles', 0);
"""
# The new style becomes the default only if the user has not saved a default style.
_INSERT_STYLE_SQL = """
INSERT INTO layer_styles (
    f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, styleQML,
    useAsDefault
)
SELECT '', '', table_name, column_name, :style, :qml,
    NOT EXISTS (SELECT 1 FROM layer_styles WHERE f_table_name = :layer AND useAsDefault)
FROM gpkg_geometry_columns WHERE table_name = :layer
"""


def write_geopackage(
    layers: Mapping[str, TableLayer], path: StrPath, styles: Mapping[str, str]
) -> None:
    """Modify a copy of `path` and rename it, since a failed in-place write loses the old layer."""
    with (
        forward_gdal_warnings(),
        write_transaction() as transaction,
        transaction.stage_file(path) as temporary_path,
        wrap_write_errors(path, sqlite3.Error, *GDAL_ERRORS),
    ):
        existing_tables = transaction.hold_until_commit(
            _lock_and_copy(expand_location(path).absolute(), temporary_path)
        )
        for name, layer in layers.items():
            write_geopackage_layer(layer, temporary_path, name)
        with closing(sqlite3.connect(temporary_path)) as database, database:
            for name, layer in layers.items():
                _check_layer_complete(database, name, len(layer))
            if lost_tables := existing_tables - _list_tables(database):
                raise OSError(f"GDAL dropped the existing layers {format_names(lost_tables)}")
            _set_styles(database, {name: styles.get(name) for name in layers})


@contextmanager
def _lock_and_copy(target: Location, temporary_path: Path) -> Iterator[set[str]]:
    """Copy `target` if it exists, and yield its table names while holding its write lock."""
    if not isinstance(target, Path):  # a remote file has no lock
        existing_tables = set()
        if target.exists():
            target.download_file(temporary_path)
            with closing(sqlite3.connect(temporary_path)) as connection:
                existing_tables = _list_tables(connection)
                connection.execute("PRAGMA journal_mode = DELETE").fetchall()
        yield existing_tables
        return
    if not target.exists() or not target.stat().st_size:
        yield set()
        return
    with closing(sqlite3.connect(target, timeout=0, isolation_level=None)) as connection:
        try:
            existing_tables = _list_tables(connection)
            # A write-ahead log would outlive the rename. Leaving WAL mode fails if it is in use.
            connection.execute("PRAGMA journal_mode = DELETE").fetchall()
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            if error.sqlite_errorname.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise FileError(
                    t"{target} is locked by another program, such as QGIS, and is unchanged. "
                    t"Close it there, or choose another name."
                ) from error
            raise FileError(
                t"{target} exists but does not open as a GeoPackage ({error}), so it is "
                t"unchanged. Delete it, or choose another name."
            ) from error
        with (
            closing(sqlite3.connect(target)) as original,
            closing(sqlite3.connect(temporary_path)) as copy,
        ):
            original.backup(copy)
        yield existing_tables


def _list_tables(database: sqlite3.Connection) -> set[str]:
    return {name for (name,) in database.execute("SELECT lower(table_name) FROM gpkg_contents")}


def _check_layer_complete(database: sqlite3.Connection, layer_name: str, row_count: int) -> None:
    """Raise `OSError` unless the layer has `row_count` rows and a spatial index.

    GDAL finalizes a layer when it closes the file, where it cannot report a full disk.
    """
    escaped_name = layer_name.replace('"', '""')
    query = f"""
        SELECT (SELECT count(*) FROM "{escaped_name}"), count(*) FROM sqlite_master
        WHERE tbl_name = ? AND type = 'trigger' AND name LIKE 'rtree%insert'
    """
    if database.execute(query, [layer_name]).fetchall() != [(row_count, 1)]:
        raise OSError(f"the layer {layer_name!r} is incomplete")


def _set_styles(database: sqlite3.Connection, styles: Mapping[str, str | None]) -> None:
    if any(styles.values()):
        database.executescript(_CREATE_STYLES_SQL)
    elif not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'layer_styles'").fetchall():
        return
    for layer_name, qml in styles.items():
        bindings = {"layer": layer_name, "style": _STYLE_NAME, "qml": qml}
        database.execute(
            "DELETE FROM layer_styles WHERE f_table_name = :layer AND styleName = :style", bindings
        )
        if qml:
            database.execute(_INSERT_STYLE_SQL, bindings)
