"""A run directory on S3, accessed through a local staging directory."""

import os
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from wayout.common.atomic import PARTIAL_SUFFIX, atomic_replace
from wayout.common.errors import InputError
from wayout.platform.storage.local import LOCK_FILE, RunStorage

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo, FileSystem

HEARTBEAT_SECONDS = 2
MAX_MISSED_HEARTBEATS = 5
CONNECT_TIMEOUT_SECONDS = 3


def check_uri(uri: str) -> None:
    parts = urlsplit(uri)
    if "@" in uri or parts.query:
        raise InputError("a storage URI is stored and logged; put keys in AWS_ variables")
    if parts.scheme != "s3" or not parts.path.strip("/"):
        raise InputError(f"{uri}: storage is a directory, or s3://BUCKET/PREFIX")


class S3Storage(RunStorage):
    def __init__(
        self, uri: str, filesystem: FileSystem, staging: _StagingDirectory, path: Path
    ) -> None:
        super().__init__(path)
        self.location, self.filesystem = uri, filesystem
        parts = urlsplit(uri)
        self.key = f"{parts.netloc}{parts.path}".rstrip("/")
        self._staging = staging  # deleted with the last S3Storage that refers to it

    @classmethod
    def from_uri(cls, uri: str) -> Self:
        check_uri(uri)
        parts = urlsplit(uri)
        from pyarrow import fs

        try:
            bucket = _connect(attempts=1).get_file_info(parts.netloc)
        except OSError as error:
            raise InputError(f"{uri}: cannot be reached: {error}") from None
        if bucket.type == fs.FileType.NotFound:
            raise InputError(f"{uri}: there is no bucket '{parts.netloc}'")
        staging = _StagingDirectory(prefix="wayout-")
        return cls(uri.rstrip("/"), _connect(attempts=8), staging, Path(staging.name))

    def get_child(self, name: str) -> S3Storage:
        uri = f"{self.location}/{name}".rstrip("/")
        return S3Storage(uri, self.filesystem, self._staging, self.path / name)

    def list_names(self) -> list[str]:
        return [entry.base_name for entry in self._list_objects(self.key, recursive=False)]

    def pull(self, *names: str) -> None:
        from pyarrow import fs

        for key in [f"{self.key}/{name}" for name in names] or [self.key]:
            entry = self.filesystem.get_file_info(key)
            for file in [entry] if entry.is_file else self._list_objects(key, recursive=True):
                name = Path(file.path).relative_to(self.key)
                if file.is_file and file.base_name != LOCK_FILE and ".." not in name.parts:
                    path = self.path / name
                    with atomic_replace(path) as partial:
                        fs.copy_files(file.path, str(partial), source_filesystem=self.filesystem)
                    self._staging.synced_versions[path] = _get_file_version(path)

    def push(self) -> None:
        synced_versions = self._staging.synced_versions
        files = [path for path in self.path.rglob("*") if path.is_file()]
        # Oldest first: if this is interrupted, no file refers to a newer one that is missing.
        for path in sorted(files, key=_get_file_version):
            version = _get_file_version(path)
            if path.suffix != PARTIAL_SUFFIX and synced_versions.get(path) != version:
                self._write_object(self._get_key(path), path.read_bytes())
                synced_versions[path] = version
        for path in [path for path in synced_versions if path.is_relative_to(self.path)]:
            if not path.exists():
                with suppress(FileNotFoundError):
                    self.filesystem.delete_file(self._get_key(path))
                del synced_versions[path]

    def get_arrow_filesystem(self) -> tuple[FileSystem, str]:
        return self.filesystem, self.key

    def remove(self, name: str) -> None:
        super().remove(name)
        if self.filesystem.get_file_info(key := f"{self.key}/{name}").is_file:
            self.filesystem.delete_file(key)
        elif self._list_objects(key, recursive=False):
            self.filesystem.delete_dir(key)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """S3 has no locks. The holder rewrites an object periodically, and others poll it."""
        key = f"{self.key}/{LOCK_FILE}"
        if (initial_heartbeat := self._read_object(key)) is not None:
            for _ in range(MAX_MISSED_HEARTBEATS):
                time.sleep(HEARTBEAT_SECONDS)
                if self._read_object(key) not in (initial_heartbeat, None):
                    raise self._make_in_use_error()
        try:
            self._write_object(key, secrets.token_bytes(8))
        except OSError as error:
            raise InputError(f"{self.location}: cannot be written: {error}") from None
        released = threading.Event()

        def send_heartbeats() -> None:
            while not released.wait(HEARTBEAT_SECONDS):
                with suppress(OSError):
                    self._write_object(key, secrets.token_bytes(8))

        heartbeat_thread = threading.Thread(target=send_heartbeats, daemon=True)
        heartbeat_thread.start()
        try:
            yield
        finally:
            released.set()
            heartbeat_thread.join()
            with suppress(OSError):
                self.filesystem.delete_file(key)

    def _get_key(self, path: Path) -> str:
        return f"{self.key}/{path.relative_to(self.path).as_posix()}"

    def _list_objects(self, key: str, recursive: bool) -> list[FileInfo]:
        from pyarrow import fs

        selector = fs.FileSelector(key, allow_not_found=True, recursive=recursive)
        return self.filesystem.get_file_info(selector)

    def _read_object(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError), self.filesystem.open_input_stream(key) as stream:
            return stream.read()
        return None

    def _write_object(self, key: str, content: bytes) -> None:
        with self.filesystem.open_output_stream(key) as stream:
            stream.write(content)


class _StagingDirectory(tempfile.TemporaryDirectory):
    def __init__(self, prefix: str) -> None:
        super().__init__(prefix=prefix)
        self.synced_versions: dict[Path, tuple[int, int]] = {}


def _get_file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _connect(attempts: int) -> FileSystem:
    from pyarrow import fs

    # Otherwise AWS's SDK queries the cloud metadata address, which the user did not name.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    return fs.S3FileSystem(
        endpoint_override=os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL"),
        region=os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION"),
        connect_timeout=CONNECT_TIMEOUT_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(attempts),
    )
