"""A run's checkpoints: one file each, numbered in the order of writing."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from wayout.common.atomic import write_atomically
from wayout.common.errors import InputError
from wayout.common.serialization import read_arrays, write_arrays
from wayout.platform.storage.local import RunStorage

CHECKPOINT_DIRECTORY = "checkpoints"
# Written with the first checkpoint. It distinguishes deletion from a kill before the first save.
CHECKPOINT_MARKER = ".checkpointed"


def _list_checkpoints(directory: Path) -> list[Path]:
    """Returns the oldest first."""
    return sorted((directory / CHECKPOINT_DIRECTORY).glob("[0-9]" * 8 + ".safetensors"))


def write_checkpoint(directory: Path, state: dict[str, Any], keep: int) -> None:
    existing_paths = _list_checkpoints(directory)
    number = int(existing_paths[-1].stem) + 1 if existing_paths else 1
    path = directory / CHECKPOINT_DIRECTORY / f"{number:08}.safetensors"
    write_arrays(path, "checkpoint", state)
    if not (directory / CHECKPOINT_MARKER).exists():
        write_atomically(directory / CHECKPOINT_MARKER, b"")
    retained_paths = [*existing_paths, path][-keep:]
    # This also deletes the partial file of a save that was killed.
    for file in path.parent.iterdir():
        if file not in retained_paths and file.is_file():
            file.unlink()


def verify_checkpoints(storage: RunStorage, is_expected: bool, remedy: str) -> bool:
    """Returns whether a checkpoint exists. Raises InputError if all were deleted or are damaged.

    `is_expected` says that one must exist even if the directory has no marker.
    """
    storage.pull(CHECKPOINT_DIRECTORY, CHECKPOINT_MARKER)
    paths = _list_checkpoints(storage.path)
    for path in reversed(paths):
        with suppress(InputError):
            read_arrays(path, "checkpoint")
            return True
    if paths or is_expected or (storage.path / CHECKPOINT_MARKER).exists():
        problem = "is cut off, damaged or from a newer Wayout" if paths else "is missing"
        raise InputError(
            f"{storage.location}/{CHECKPOINT_DIRECTORY}: every checkpoint {problem}, so training "
            f"cannot continue. Restore them from a backup, or {remedy}"
        )
    return False


def read_checkpoint(directory: Path) -> dict[str, Any] | None:
    """Returns the newest readable checkpoint, or None if there is no checkpoint."""
    paths = _list_checkpoints(directory)
    for path in reversed(paths):
        try:
            return read_arrays(path, "checkpoint")
        except InputError as error:
            if path == paths[0]:
                raise
            logging.getLogger("wayout").warning("%s; using the checkpoint before it", error)
    return None
