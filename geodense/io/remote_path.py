"""The URL of a file or directory, with the subset of `pathlib.Path` that geodense uses.

All access is through fsspec, which finds the provider's credentials. Every failure is raised as
an `OSError` that does not contain the credentials of the URL.
"""

import io
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import IO, Any, Self, cast

lazy import fsspec

from geodense.errors import FileError, InputError

# A password may contain "/", so only a port number ends the search for "@". In a glob, "?" is a
# wildcard, so outside HTTP only "?name=" starts a query string.
URL_PATTERN = re.compile(
    r"(?P<protocol>(?P<http>https?)|[a-z][a-z0-9+]+)://"
    r"(?P<user_info>[^/:]*:(?!\d+/)[^@]*(?:@[^/@]*)*@|[^/]*@)?"
    r"(?P<host>[^/?]*)(?P<key>.*?)(?P<query>(?(http)[?#].*|\?[^/=?]+=.*))?",
    re.DOTALL | re.IGNORECASE,
)
_HTTP_PROTOCOLS = ("http", "https")
#: Parquet readers alternate between columns, so a file caches several small blocks.
_BLOCK_BYTES = 2**21


@dataclass(frozen=True, order=True, repr=False)
class RemotePath:
    """A URL. Its `str`, `repr` and `os.fspath` omit `user_info` and `query`."""

    protocol: str
    host: str
    #: The path after the host: empty, or with a leading and no trailing slash.
    key: str
    user_info: str = ""
    query: str = ""
    #: "file" or "directory", if a listing stated it. It saves one request per listed file.
    listed_type: str | None = field(default=None, compare=False)

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        """Create a path from a match of `URL_PATTERN`."""
        protocol, host, key = match["protocol"].lower(), match["host"], match["key"].rstrip("/")
        path = cls(protocol, host, key, match["user_info"] or "", match["query"] or "")
        if (path.query and not path.is_http) or (path.user_info and path.protocol in ("s3", "gs")):
            raise InputError(
                t"The URL of {path} contains credentials or a query string, which its protocol "
                t"does not accept. Remove them, and set the provider's environment variables."
            )
        return path

    def __str__(self) -> str:
        return f"{self.protocol}://{self.host}{self.key}"

    __fspath__ = as_posix = __str__

    def __repr__(self) -> str:
        return f"RemotePath({str(self)!r})"

    def __truediv__(self, name: str | PurePath) -> Self:
        return self._with_key("/".join([self.key, *PurePath(name).parts]))

    @property
    def is_http(self) -> bool:
        return self.protocol in _HTTP_PROTOCOLS

    @property
    def parent(self) -> Self:
        return self._with_key(self.key.rpartition("/")[0])

    @property
    def parents(self) -> list[Self]:
        return [self.parent, *self.parent.parents] if self.key else []

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def suffix(self) -> str:
        return self.name.removeprefix(self.stem)

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def with_suffix(self, suffix: str) -> Self:
        return self.with_name(self.stem + suffix)

    def is_relative_to(self, other: object) -> bool:
        return f"{self}/".startswith(f"{other}/")

    def relative_to(self, other: object) -> Path:
        return Path(str(self).removeprefix(str(other)).lstrip("/"))

    def resolve(self) -> Self:
        return self

    absolute = resolve

    def samefile(self, other: object) -> bool:
        return str(self) == str(other)

    def exists(self) -> bool:
        return self._get_type() is not None

    def is_dir(self) -> bool:
        return self._get_type() == "directory"

    def is_file(self) -> bool:
        return self._get_type() == "file"

    def list_files(self) -> dict[Self, int]:
        """Return the size of each file under this directory, at any depth, in name order."""
        with self._open_filesystem() as (filesystem, path):
            entries = filesystem.find(path, detail=True)
        return {
            self._with_key(self.key + name.removeprefix(path), "file"): entry["size"]
            for name, entry in sorted(entries.items())
            # A name that ends in "/" marks an empty directory.
            if name.startswith(f"{path}/") and not name.endswith("/")
        }

    def expand_glob(self) -> list[Self]:
        """Return the files and directories that match this path as a glob pattern."""
        with self._open_filesystem() as (filesystem, path):
            root = path.removesuffix(self.key)
            return [
                self._with_key(name.removeprefix(root), entry["type"])
                for name, entry in sorted(filesystem.glob(path, detail=True).items())
                if not name.endswith("/")
            ]

    def open_for_reading(self) -> IO[bytes]:
        """Return a seekable file, which requests only the blocks that are read."""
        with self._open_filesystem() as (filesystem, path):
            file = filesystem.open(path, block_size=_BLOCK_BYTES, cache_type="blockcache")
        return cast(IO[bytes], _RemoteFile(self, file))

    def read_bytes(self) -> bytes:
        with self._open_filesystem() as (filesystem, path):
            return filesystem.cat_file(path)

    def write_bytes(self, data: bytes) -> None:
        with self._open_filesystem("written") as (filesystem, path):
            filesystem.pipe_file(path, data)

    def upload_file(self, source: Path) -> None:
        with self._open_filesystem("written") as (filesystem, path):
            filesystem.put_file(str(source), path)

    def download_file(self, destination: Path) -> None:
        with self._open_filesystem() as (filesystem, path):
            filesystem.get_file(path, str(destination))

    def unlink(self) -> None:
        with self._open_filesystem("deleted") as (filesystem, path):
            filesystem.rm_file(path)

    def read_ranges(self, ranges: Sequence[tuple[str, int, int | None]]) -> list[bytes]:
        """Read (name, start, stop) ranges of the files in this directory, concurrently."""
        if not ranges:
            return []
        names, starts, stops = map(list, zip(*ranges, strict=True))
        with self._open_filesystem() as (filesystem, path):
            results = filesystem.cat_ranges([f"{path}/{name}" for name in names], starts, stops)
            for result in results:
                if isinstance(result, Exception):
                    raise result
        return results

    def copy_to(self, destination: RemotePath) -> None:
        """Copy this file on its server."""
        with destination._open_filesystem("written") as (filesystem, path):
            filesystem.cp_file(path.removesuffix(destination.key) + self.key, path)

    def _with_key(self, key: str, listed_type: str | None = None) -> Self:
        return replace(self, key=key, listed_type=listed_type)

    def _get_type(self) -> str | None:
        if self.listed_type:
            return self.listed_type
        with self._open_filesystem() as (filesystem, path):
            try:
                return filesystem.info(path)["type"]
            except FileNotFoundError as error:
                # For HTTP, fsspec reports every failure as a missing file.
                if self.is_http and getattr(error.__cause__, "status", None) != 404:
                    raise error.__cause__ or error from None
                return None

    @contextmanager
    def _open_filesystem(self, participle: str = "read") -> Iterator[tuple[Any, str]]:
        """Yield the fsspec filesystem and the path in it, and translate its exceptions."""
        url = f"{self.protocol}://{self.user_info}{self.host}{self.key}{self.query}"
        try:
            # Workers and other programs write too, so a cached listing would be stale.
            filesystem, path = fsspec.url_to_fs(url, use_listings_cache=False)
        except ImportError as error:
            raise FileError(
                t"{self} requires another package ({error}). For S3 and HTTP, run "
                t"pip install 'geodense-toolkit[s3]'."
            ) from None
        except ValueError:
            raise InputError(t"{self} has an unknown protocol; use one such as s3://.") from None
        try:
            yield filesystem, path
        except FileError, InputError, MemoryError:
            raise
        except Exception as error:  # each backend has its own exception classes
            raise FileError(
                t"{self} cannot be {participle} ({self._describe_error(error)}). Check the URL, "
                t"the connection, and the credentials and their permissions."
            ) from None

    def _describe_error(self, error: Exception) -> str:
        name = type(error).__name__
        if self.user_info or self.query:  # the text of `error` may repeat them, in any encoding
            return f"{name} {getattr(error, 'status', '')}".rstrip()
        return f"{name}: {' '.join(str(error).split())[:300].rstrip('.')}"


class _RemoteFile(io.RawIOBase):
    """An open fsspec file, with the exceptions of its reads translated."""

    def __init__(self, path: RemotePath, file: IO[bytes]) -> None:
        self._path, self._file = path, file

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        with self._path._open_filesystem():
            return self._file.read(size)

    def close(self) -> None:
        self._file.close()
        super().close()
