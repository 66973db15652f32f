"""The QGIS style sidecar, `<stem>.qml`, of an output file."""

from pathlib import Path

from geodense.io.atomic_write import write_transaction
from geodense.io.output_paths import resolve_output_path
from geodense.typing import StrPath

#: QGIS applies one `<stem>.qml` to every file that has that stem and one of these suffixes.
_LAYER_SUFFIXES = (".gpkg", ".parquet", ".geoparquet", ".shp", ".geojson", ".fgb", ".tif", ".tiff")


def write_style_sidecar(temporary_path: Path, path: StrPath, style: str | None) -> None:
    """Write the QML `style` next to `temporary_path`, which is about to replace `path`.

    Never overwrite a style that the user saved. If another layer, such as the input, has the same
    stem as `path`, write no style and delete the one that geodense wrote before.
    """
    if not style:
        return
    target = resolve_output_path(path)
    style_path, opening_tag = target.with_suffix(".qml"), style.partition(">")[0].encode()
    if style_path.exists() and not style_path.read_bytes().startswith(opening_tag):
        return
    other_paths = [
        target.with_suffix(suffix) for suffix in _LAYER_SUFFIXES if suffix != target.suffix.lower()
    ]
    with write_transaction() as transaction:
        if any(file.exists() or transaction.is_staged(file) for file in other_paths):
            transaction.delete_on_commit(style_path)
        else:
            temporary_path.with_suffix(".qml").write_text(style, encoding="utf-8")
