"""A run directory on a local or shared filesystem, and the interface of all run storage."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from wayout.common.atomic import PARTIAL_SUFFIX
from wayout.common.errors import InputError

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

DEFAULT_ROOT = Path("runs")
LOCK_FILE, METADATA_FILE = ".lock", "run.json"
SHARED_MARKER_PREFIX = ".shared-"
# What a run or a sweep writes before its metadata: the spec and the files that it refers to.
INPUT_NAMES = [
    *("spec.yaml", "sweep.yaml"),
    *("plan.npz", "maps", "plans", "test_data", "initial_weights.safetensors"),
]


class RunStorage:
    """Files are read and written under `path`. Remote storage syncs them in `pull` and `push`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.location = str(path)

    def get_child(self, name: str) -> RunStorage:
        return RunStorage(self.path / name)

    def list_names(self) -> list[str]:
        return os.listdir(self.path) if self.path.is_dir() else []

    def pull(self, *names: str) -> None:
        """Downloads the files and directories in `names`, or all of them, to `path`."""

    def push(self) -> None:
        """Uploads the changes under `path`."""

    def get_arrow_filesystem(self) -> tuple[FileSystem | None, str]:
        """Returns a pyarrow filesystem, or None for the local one, and this directory's path."""
        return None, str(self.path)

    def remove(self, name: str) -> None:
        if (path := self.path / name).is_file():
            path.unlink()
        shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Excludes other commands for the block. The lock is released if the process dies."""
        from filelock import FileLock, Timeout  # imported here: it takes 80 ms

        lock = FileLock(self.path / LOCK_FILE, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise self._make_in_use_error() from None
        except OSError as error:
            raise InputError(f"{self.location}: cannot be written: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def reserve_directory(self) -> Iterator[None]:
        """Locks it for a new run. Another command may have used it since it was last checked."""
        self.check_unused()  # before the lock file exists, which marks a directory as Wayout's
        with self.acquire_lock():
            self.check_unused()
            self._remove_unrecorded_inputs()
            try:
                yield
            finally:
                with suppress(OSError):
                    self._remove_unrecorded_inputs()

    def _list_unrecorded_inputs(self) -> set[str]:
        """Returns the files of a command that ended before writing metadata, if no others exist."""
        names = {name for name in self.list_names() if not name.startswith(SHARED_MARKER_PREFIX)}
        startup_names = {*INPUT_NAMES, LOCK_FILE, METADATA_FILE + PARTIAL_SUFFIX}
        startup_names |= {name + PARTIAL_SUFFIX for name in INPUT_NAMES}
        return names - {LOCK_FILE} if LOCK_FILE in names and names <= startup_names else set()

    def _remove_unrecorded_inputs(self) -> None:
        for name in self._list_unrecorded_inputs():
            self.remove(name)

    def _make_in_use_error(self) -> InputError:
        return InputError(f"{self.location}: still running; stop that command first")

    def check_unused(self) -> None:
        if self.path.is_file():
            raise InputError(f"--out {self.location}: is a file")
        names = set(self.list_names()) - {LOCK_FILE}
        if METADATA_FILE in names:
            raise InputError(
                f"--out {self.location}: already holds a run; continue it with "
                f"`wayout resume {shlex.quote(self.location)}`, or name another directory"
            )
        # `check_shared_storage` writes a marker, which a kill can leave behind.
        names = {name for name in names if not name.startswith(SHARED_MARKER_PREFIX)}
        if names - self._list_unrecorded_inputs():
            raise InputError(f"--out {self.location}: is not empty; name a new directory")
