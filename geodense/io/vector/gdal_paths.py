"""Path escaping and exception types, shared by the GDAL reader and writers."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.util import vsi_path

GDAL_ERRORS = DataSourceError, DataLayerError


@contextmanager
def escape_gdal_path(path: Path) -> Iterator[str]:
    """Yield `path`, or a temporary alias if pyogrio would parse its ';' or '!' as URL syntax.

    Existing files with the stem of `path` are symlinked, and new files are moved back on exit.
    """
    path = path.absolute()
    if vsi_path(str(path)) == str(path):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as directory:
        alias = Path(directory, "layer" + path.suffix)
        for sibling in path.parent.iterdir():
            if sibling.stem == path.stem:
                alias.with_suffix(sibling.suffix).symlink_to(sibling)
        yield str(alias)
        for file in Path(directory).iterdir():
            if not file.is_symlink():
                shutil.move(file, path.with_suffix(file.suffix))
