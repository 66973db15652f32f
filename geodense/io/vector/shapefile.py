"""Detect a truncated Shapefile, which GDAL reads and writes without an error."""

import math
import struct
from pathlib import Path

#: Enough of each header to include its size fields.
_HEADER_BYTES = 32


def check_not_truncated(path: Path, expected_row_count: int | None = None) -> None:
    """Raise `OSError` if a component is shorter than its header states or has a wrong row count."""
    for suffix in (".shp", ".shx", ".dbf"):
        case_variants = path.with_suffix(suffix), path.with_suffix(suffix.upper())
        for component in filter(Path.exists, case_variants):
            with component.open("rb") as file:
                header = file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\xff")
            if suffix == ".dbf":
                row_count, data_offset, record_size = struct.unpack_from("<IHH", header, 4)
                file_size = data_offset + row_count * record_size if record_size else math.inf
            else:
                file_size = 2 * struct.unpack_from(">I", header, 24)[0]  # stored in 16-bit words
                # The index has a 100-byte header and 8 bytes per row.
                row_count = (file_size - 100) // 8 if suffix == ".shx" else expected_row_count
            if component.stat().st_size < file_size or expected_row_count not in (None, row_count):
                raise OSError(f"{component.name} is incomplete")
