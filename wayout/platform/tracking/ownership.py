"""Which MLflow store and run a run directory continues after it was moved or copied."""

import os
from contextlib import suppress
from pathlib import Path

from wayout.common.errors import InputError
from wayout.platform.config.loader import SpecDict
from wayout.platform.config.spec import Spec
from wayout.platform.config.uris import is_uri
from wayout.platform.storage.local import METADATA_FILE, RunStorage
from wayout.platform.storage.locations import open_storage
from wayout.platform.storage.run_metadata import RunMetadata, read_run_metadata
from wayout.platform.tracking.relocation import find_moved_store
from wayout.platform.tracking.store import StoredRun, get_sqlite_path, resolve_tracking_uri


def find_previous_uri(storage: RunStorage, metadata: RunMetadata) -> str | None:
    """Returns the current URI of the store that the run last used; None if it is gone."""
    if not ((uri := metadata.tracking_uri) and (store_file := get_sqlite_path(uri))):
        return uri
    may_have_moved = metadata.location != storage.location and not is_uri(storage.location)
    if may_have_moved and (moved_uri := find_moved_store(uri, metadata.uid, storage.path)):
        return moved_uri
    return uri if store_file.parent.is_dir() else None


def select_tracking_uri(
    storage: RunStorage, metadata: RunMetadata, spec: Spec, changes: SpecDict
) -> str:
    """Returns the URI of the store that a resume writes to."""
    spec_uri, previous_uri = spec.tracking.uri, find_previous_uri(storage, metadata)
    if get_sqlite_path(spec_uri or "") and metadata.tracking_uri and "tracking.uri" not in changes:
        spec_uri = previous_uri  # the stored spec has the absolute path from before any move
    return resolve_tracking_uri(spec_uri, previous_uri)


def is_copy(storage: RunStorage, metadata: RunMetadata, stored_run: StoredRun) -> bool:
    """Whether `stored_run`, which has the uid of `metadata`, belongs to another directory."""
    if stored_run.revision > metadata.revision:
        return True  # another directory trained further, even if it no longer exists
    if not (owner := stored_run.location) or _is_same_directory(owner, storage.location):
        return False
    if _contains_uid(owner, metadata.uid):
        return True
    # The original may have been renamed since it last wrote to MLflow, which keeps its inode.
    parents = {
        Path(location).parent for location in (owner, storage.location) if not is_uri(location)
    }
    return any(
        not _is_same_directory(path, storage.location) and _contains_uid(path, metadata.uid)
        for parent in parents
        for path in _find_by_inode(parent, metadata.directory_inode)
    )


def _find_by_inode(parent: Path, inode: int | None) -> list[str]:
    with suppress(OSError), os.scandir(parent) as entries:
        return [entry.path for entry in entries if entry.inode() == inode]
    return []


def _is_same_directory(first: str, second: str) -> bool:
    with suppress(OSError):
        return os.path.samefile(first, second)
    return first == second


def _contains_uid(location: str, uid: str) -> bool:
    """Returns True if unsure: a second MLflow run is harmless, but overwriting one is not."""
    try:
        storage = open_storage(location)
        return METADATA_FILE in storage.list_names() and read_run_metadata(storage).uid == uid
    except InputError, OSError:
        return True
