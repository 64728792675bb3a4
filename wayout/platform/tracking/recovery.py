"""Checks a run directory's artifacts before a resume, and restores damaged ones from MLflow."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

from wayout.common.atomic import write_atomically
from wayout.common.errors import InputError
from wayout.platform.storage.integrity import compute_checksum, is_well_formed, list_files
from wayout.platform.storage.local import RunStorage
from wayout.platform.storage.metrics_log import METRICS_FILE, read_metrics_rows
from wayout.platform.storage.run_metadata import RunMetadata
from wayout.platform.tracking.fetch import download_run
from wayout.platform.tracking.ownership import find_previous_uri
from wayout.platform.tracking.store import resolve_tracking_uri


@dataclass(frozen=True)
class ArtifactSet:
    """The artifacts of one MLflow run: those of a run, a sweep or a trial."""

    uid: str
    prefix: str
    """The path of their directory within the run directory: empty, or ending in a slash."""
    names: list[str]
    essential_names: list[str]
    """Those of `names` that a resume cannot regenerate."""
    required_files: list[str]
    """Files that must exist even if no checksum lists them."""
    is_final: bool
    """Whether the run or trial has finished, so that its files are not expected to change."""


def verify_artifacts(storage: RunStorage, metadata: RunMetadata, artifacts: ArtifactSet) -> None:
    """Restores missing and unreadable files, and raises InputError for those that it cannot.

    A readable file with unexpected content may be the user's edit, so it is never replaced.
    """
    directory = storage.get_child(artifacts.prefix)
    directory.pull(*artifacts.names, METRICS_FILE)
    checksums = {
        name: checksum
        for path, checksum in metadata.checksums.items()
        if path.startswith(artifacts.prefix)
        and _is_under(name := path.removeprefix(artifacts.prefix), artifacts.names)
    }

    def is_intact(root: Path, name: str) -> bool:
        if not is_well_formed(root / name):
            return False
        return name not in checksums or compute_checksum(root / name) == checksums[name]

    present_names = set(list_files(directory.path, artifacts.names))
    expected_names = {*checksums, *artifacts.required_files}
    damaged_names = {
        name for name in present_names | expected_names if not is_intact(directory.path, name)
    }
    lacks_checksums = artifacts.is_final and not present_names <= checksums.keys()
    if not (damaged_names or lacks_checksums):
        return
    with tempfile.TemporaryDirectory(prefix="wayout-") as temporary_directory:
        uri = find_previous_uri(storage, metadata) or resolve_tracking_uri()
        backup = Path(temporary_directory)
        stored_run = download_run(uri, artifacts.uid, backup)
        backup_names = {
            name for name in list_files(backup, artifacts.names) if is_intact(backup, name)
        }
        # The download is incomplete, or holds the later files of a copy of this directory.
        if not stored_run or stored_run.revision > metadata.revision:
            backup_names &= checksums.keys()
        last_step = max((row["step"] for row in read_metrics_rows(directory.path)), default=None)
        if (
            artifacts.is_final
            and stored_run
            and stored_run.is_finished
            and stored_run.last_step == last_step
        ):
            checksums |= {name: compute_checksum(backup / name) for name in backup_names}
        for name in sorted(present_names | expected_names | backup_names):
            if is_intact(directory.path, name):
                continue
            location = f"{directory.location}/{name}"
            is_essential = _is_under(name, artifacts.essential_names)
            if name in backup_names and is_well_formed(directory.path / name):
                raise InputError(
                    f"{location}: was changed or damaged after it was written. Move it out of the "
                    "run directory and resume again, which restores MLflow's copy"
                )
            if name in backup_names:
                write_atomically(directory.path / name, (backup / name).read_bytes())
                logging.getLogger("wayout").warning("Restored %s from MLflow", location)
            elif is_essential or (artifacts.is_final and name in present_names):
                state = "damaged or was changed" if name in present_names else "missing"
                raise InputError(
                    f"{location}: is {state}, "
                    "and no intact copy can be read from MLflow. Restore it from a backup, or "
                    + ("train again" if is_essential else "delete it")
                )
    directory.push()


def _is_under(path: str, names: list[str]) -> bool:
    return any(Path(path).is_relative_to(name) for name in names) and ".." not in Path(path).parts
