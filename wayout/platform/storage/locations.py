"""Opens the storage that a path or URI names, and names new run directories."""

import os
import re
import secrets
import time
from pathlib import Path

from wayout.platform.config.uris import is_uri
from wayout.platform.storage.local import DEFAULT_ROOT, RunStorage
from wayout.platform.storage.s3 import S3Storage


def open_storage(location: str | os.PathLike) -> RunStorage:
    if is_uri(location):
        return S3Storage.from_uri(str(location))
    return RunStorage(Path(os.path.abspath(Path(location).expanduser())))


def create_output_directory(
    out: str | os.PathLike | None, name: str, storage: str | None = None
) -> RunStorage:
    """Returns unused storage at `out`, or else under `storage`. Nothing is written yet."""
    output_storage = open_storage(out or make_run_location(storage, name))
    output_storage.check_unused()
    return output_storage


def make_run_location(storage: str | None, name: str) -> str:
    name_parts = [
        *re.findall(r"\w+", name[:60]),
        time.strftime("%Y%m%d-%H%M%S"),
        secrets.token_hex(2),
    ]
    return f"{(storage or str(DEFAULT_ROOT)).rstrip('/')}/{'-'.join(name_parts)}"
