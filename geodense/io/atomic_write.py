"""Transactional file replacement: stage every file in a temporary directory, then rename them."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from geodense.io.filesystem import Location, flush_to_disk, to_location, wrap_write_errors
from geodense.io.interrupts import defer_interrupts
from geodense.io.output_paths import list_sidecar_paths, resolve_output_path, validate_output_paths
from geodense.io.remote_path import RemotePath
from geodense.typing import StrPath


class Transaction:
    """Files that are staged beside their destinations, and published by `commit_files`."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._locks = cleanup.enter_context(ExitStack())
        self._commit_contexts: list[AbstractContextManager[None]] = []
        self._paths: list[StrPath] = []
        #: The staged file for each destination.
        self._staged_paths: dict[Location, Path] = {}
        self._deleted_paths: set[Location] = set()
        self._stale_paths: list[Location] = []

    @contextmanager
    def stage_file(self, path: StrPath) -> Iterator[Path]:
        """Yield a temporary path. It and the files beside it are staged if the block succeeds."""
        path = to_location(path)
        validate_output_paths(*self._paths, path)
        target = resolve_output_path(path)
        with wrap_write_errors(path):
            directory = self._create_directory(target.parent)
            temporary_path = directory / (target.stem + path.suffix)
            yield temporary_path
            sidecars = {
                target.with_name(file.name): file
                for file in directory.iterdir()
                if file != temporary_path
            }
            staged_paths = sidecars | {target: temporary_path}
            for destination, source in staged_paths.items():
                flush_to_disk(source)
                if isinstance(destination, Path) and destination.exists():
                    shutil.copymode(destination, source)
        self._paths.append(path)
        self._staged_paths |= staged_paths
        self._stale_paths += [file for file in list_sidecar_paths(path) if file not in sidecars]

    def delete_on_commit(self, path: Location) -> None:
        """Delete `path` at the commit, and discard any file that is staged for it."""
        self._deleted_paths.add(path)

    def hold_until_commit[Value](self, lock: AbstractContextManager[Value]) -> Value:
        """Enter `lock`, and exit it just before the first rename."""
        return self._locks.enter_context(lock)

    def wrap_commit(self, context: AbstractContextManager[None]) -> None:
        """Run the renames inside `context`, a change that undoes itself if they fail."""
        self._commit_contexts.append(context)

    def is_staged(self, path: Location) -> bool:
        return path in self._staged_paths

    def commit_files(self) -> None:
        """Publish the staged files. If a rename fails, undo the previous ones."""
        self._locks.close()
        deletions = dict.fromkeys([*self._stale_paths, *self._deleted_paths])
        renames = [item for item in self._staged_paths.items() if item[0] not in deletions]
        steps = [*deletions.items(), *renames]
        with (
            defer_interrupts(),
            wrap_write_errors(", ".join(map(str, self._paths))),
            ExitStack() as contexts,
            ExitStack() as rollback,
        ):
            for context in self._commit_contexts:
                contexts.enter_context(context)
            for step_number, (destination, source) in enumerate(steps, 1):
                if isinstance(destination, RemotePath):
                    self._publish_remote_file(
                        destination, source, rollback if step_number < len(steps) else None
                    )
                    continue
                # The last rename needs no backup, so a single file is replaced atomically.
                if step_number < len(steps) and os.path.lexists(destination):
                    backup_path = self._create_directory(destination.parent) / destination.name
                    destination.replace(backup_path)
                    rollback.callback(backup_path.replace, destination)
                if source:
                    source.replace(destination)
                    if step_number < len(steps):
                        rollback.callback(destination.unlink)
            rollback.pop_all()

    def _publish_remote_file(
        self, destination: RemotePath, source: Path | None, rollback: ExitStack | None
    ) -> None:
        """Upload `source`, or delete `destination` if it is None, and register how to undo that."""
        backup_path = None
        if (rollback or not source) and destination.exists():
            backup_path = self._create_directory(destination.parent) / "backup"
            destination.download_file(backup_path)
        if source:
            destination.upload_file(source)
        elif backup_path:
            destination.unlink()
        if rollback and backup_path:
            rollback.callback(destination.upload_file, backup_path)
        elif rollback and source:
            rollback.callback(destination.unlink)

    def _create_directory(self, parent: Location) -> Path:
        """Create a temporary directory in `parent` or, for a URL, in the system's."""
        local_parent = parent if isinstance(parent, Path) else None
        directory = tempfile.TemporaryDirectory(dir=local_parent, prefix=".geodense-")
        return Path(self._cleanup.enter_context(directory))


_current_transaction: ContextVar[Transaction | None] = ContextVar("transaction", default=None)


@contextmanager
def write_transaction(*paths: StrPath | None) -> Iterator[Transaction]:
    """Validate `paths`, and publish all files written in the block together, if it succeeds.

    Every writer that is based on `write_atomically` takes part. A nested transaction is part of
    the outer one. A path that is None is ignored.
    """
    validate_output_paths(*paths)
    if transaction := _current_transaction.get():
        yield transaction
        return
    with ExitStack() as cleanup:
        transaction = Transaction(cleanup)
        with _current_transaction.set(transaction):
            yield transaction
        transaction.commit_files()


@contextmanager
def write_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path with the same file name, which replaces `path` if the block succeeds.

    Sidecar files written next to the temporary path move with it, and those of the previous file
    are deleted. Inside `write_transaction`, this happens when the transaction ends.
    """
    with write_transaction() as transaction, transaction.stage_file(path) as temporary_path:
        yield temporary_path
