"""Atomic file writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_replace(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write, which atomically replaces `path` on success.

    If the process is killed or the write fails, `path` keeps its old content.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        temporary_path.unlink(missing_ok=True)
        temporary_path.touch()
        default_mode = temporary_path.stat().st_mode
        yield temporary_path
        if temporary_path.stat().st_mode != default_mode:  # safetensors always writes mode 0600
            temporary_path.chmod(default_mode)
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_replace(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
