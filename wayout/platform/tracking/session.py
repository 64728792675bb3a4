"""The steps that start and resume a run, a sweep or a comparison."""

import logging
import os
import shlex
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Self

from wayout.common.atomic import write_atomically
from wayout.common.imports import format_allow_options
from wayout.common.signals import disable_forced_exit
from wayout.platform.config.loader import SpecDict
from wayout.platform.config.spec import Spec
from wayout.platform.storage.integrity import compute_checksum, list_files
from wayout.platform.storage.local import INPUT_NAMES, RunStorage
from wayout.platform.storage.locations import create_output_directory
from wayout.platform.storage.metrics_log import read_metrics_rows
from wayout.platform.storage.run_metadata import ERROR_TAG, RunMetadata, RunStatus
from wayout.platform.tracking.ownership import is_copy, select_tracking_uri
from wayout.platform.tracking.provenance import get_provenance_tags
from wayout.platform.tracking.store import (
    LOCATION_TAG,
    REVISION_TAG,
    get_storable_uri,
    redact_password,
    resolve_tracking_uri,
)
from wayout.platform.tracking.tracker import Tracker

COPIED_FROM_TAG = "wayout.copied_from"
INTERRUPTED_RETRY_TIMEOUT_SECONDS = 2

type InputWriter = Callable[[Path], None]
"""Writes the spec and its plans into a directory."""


class Session(ExitStack):
    """One command's use of an output directory and its MLflow run.

    Constructing it writes nothing. Entering it starts the MLflow writer, which loads while the
    command prepares. The block of `start` or `resume` does the work, and sets `metadata.result`.
    """

    def __init__(
        self,
        storage: RunStorage,
        metadata: RunMetadata,
        uri: str,
        spec: Spec,
        artifacts: list[str],
    ) -> None:
        super().__init__()
        self.storage, self.metadata = storage, metadata
        self.deliver_children: Callable[[], None] = lambda: None
        """Called once the MLflow run is open, to send child runs that ended earlier."""
        self.list_child_artifacts: Callable[[], list[str]] = list
        """Returns the relative paths of the artifacts of child runs that have ended."""
        self.user_modules = spec.get_user_modules()
        """The modules that a later command on this directory needs `--allow-import` for."""
        self._uri, self._experiment, self._artifacts = uri, spec.tracking.experiment, artifacts
        self._has_work, self._is_open = True, False

    @classmethod
    def create(
        cls,
        kind: Literal["run", "sweep", "comparison"],
        name: str,
        spec: Spec,
        out: str | os.PathLike | None,
        artifacts: list[str],
    ) -> Self:
        """Returns a session on a new output directory."""
        storage = create_output_directory(out, name, spec.storage)
        uri = resolve_tracking_uri(spec.tracking.uri, output_directory=storage.path)
        metadata = RunMetadata(kind=kind, name=name, params={}, tags={})
        return cls(storage, metadata, uri, spec, artifacts)

    @classmethod
    def reopen(
        cls,
        storage: RunStorage,
        metadata: RunMetadata,
        spec: Spec,
        changes: SpecDict,
        artifacts: list[str],
    ) -> Self:
        """Returns a session on an existing directory. The caller holds the lock of `storage`."""
        uri = select_tracking_uri(storage, metadata, spec, changes)
        return cls(storage, metadata, uri, spec, artifacts)

    def __enter__(self) -> Self:
        self.tracker = self.enter_context(Tracker(self._uri, self._experiment, self.metadata.uid))
        return self

    def get_result(self) -> dict[str, Any]:
        assert self.metadata.result is not None
        return self.metadata.result

    @contextmanager
    def start(
        self, spec: Spec, params: SpecDict, write_inputs: InputWriter
    ) -> Iterator[dict[str, str]]:
        """Yields the tags that the MLflow run is closed with, which the block may add to."""
        self.tracker.wait_until_ready()
        self.metadata.params, self.metadata.tags = params, get_provenance_tags(spec.task)
        # Staged first, since the spec may refer to files that a killed start left in the directory.
        with tempfile.TemporaryDirectory(prefix="wayout-") as staging_directory:
            write_inputs(staging_path := Path(staging_directory))
            self.enter_context(self.storage.reserve_directory())
            for name in list_files(staging_path, INPUT_NAMES):
                write_atomically(self.storage.path / name, (staging_path / name).read_bytes())
        self.storage.push()
        with self._record_outcome() as tags:
            self._open_run()
            yield tags

    @contextmanager
    def resume(
        self, changes: SpecDict, write_inputs: InputWriter, has_work: bool
    ) -> Iterator[dict[str, str]]:
        """As `start`. Without `has_work`, a finished run is only delivered to MLflow.

        A finished run's metadata, spec and MLflow run are unchanged until the block first writes to
        the tracker, so an extension that makes no progress leaves them as they were.
        """
        metadata, self._has_work = self.metadata, has_work
        self.tracker.wait_until_ready()
        if (stored_run := self.tracker.stored_run) and is_copy(self.storage, metadata, stored_run):
            metadata.uid = uuid.uuid4().hex
            metadata.tags[COPIED_FROM_TAG] = stored_run.run_id
            logging.getLogger("wayout").warning(
                "%s is a copy of another run directory, so it gets its own MLflow run",
                self.storage.location,
            )

        def apply_changes_and_open() -> None:
            disable_forced_exit()
            if changes:
                # Recorded first, so that either version of the spec is accepted after a kill.
                metadata.status = "RUNNING" if has_work else metadata.status
                for name in list_files(self.storage.path, INPUT_NAMES):
                    metadata.checksums.pop(name, None)
                metadata.write(self.storage)
                write_inputs(self.storage.path)
                metadata.params |= changes
            self._open_run()

        with self._record_outcome() as tags:
            if has_work and metadata.is_finished():
                self.tracker.before_next_write = apply_changes_and_open
            else:
                apply_changes_and_open()
            yield tags
            self.tracker.run_pending_callback()

    def _open_run(self) -> None:
        disable_forced_exit()
        storage, metadata, tracker = self.storage, self.metadata, self.tracker
        metadata.tracking_uri, metadata.location = get_storable_uri(tracker.uri), storage.location
        metadata.directory_inode = storage.path.stat().st_ino
        if self._has_work:
            metadata.status, metadata.revision = "RUNNING", metadata.revision + 1
        self._update_checksums(INPUT_NAMES if self._has_work else self._artifacts)
        metadata.write(storage)
        self._is_open = True
        tags = metadata.tags | {
            LOCATION_TAG: storage.location,
            REVISION_TAG: str(metadata.revision),
        }
        tracker.open_run(
            metadata.uid,
            metadata.name,
            metadata.params,
            tags,
            storage.path,
            self._artifacts,
            is_finished=not self._has_work,
        )
        tracker.log_metrics(metadata.uid, read_metrics_rows(storage.path))
        self.deliver_children()

    def _update_checksums(self, names: list[str]) -> None:
        files = list_files(self.storage.path, [*INPUT_NAMES, *names, *self.list_child_artifacts()])
        self.metadata.checksums = {
            name: compute_checksum(self.storage.path / name) for name in files
        }

    @contextmanager
    def _record_outcome(self) -> Iterator[dict[str, str]]:
        """Ends the metadata and the MLflow run, if they were opened, with the block's outcome."""
        tags = {ERROR_TAG: ""}
        try:
            yield tags
        except KeyboardInterrupt as interrupt:
            if self._is_open:
                interrupt.add_note(f"Continue with: {self._format_resume_command()}")
                self._close_run("KILLED", tags)
            raise
        except BaseException as error:
            if self._is_open:
                self._close_run("FAILED", tags | {ERROR_TAG: f"{type(error).__name__}: {error}"})
            raise
        self._close_run("FINISHED", tags)
        self.get_result().update(
            kind=self.metadata.kind,
            user_modules=sorted(self.user_modules),
            run_dir=self.storage.location,
            mlflow_run_id=self.tracker.run_ids.get(self.metadata.uid),
            tracking_uri=redact_password(self.tracker.uri),
        )
        self.metadata.write(self.storage)

    def _close_run(self, status: RunStatus, tags: dict[str, str]) -> None:
        metadata = self.metadata
        if self._has_work:
            metadata.status, metadata.revision = status, metadata.revision + 1
        else:
            tags = tags | {ERROR_TAG: ""}
        try:
            # Before the wait for MLflow, in which a kill would otherwise lose the result.
            with suppress(*([] if status == "FINISHED" else [OSError])):
                self._update_checksums(self._artifacts)
                metadata.write(self.storage)
                # Set after the write, so that MLflow's revision never exceeds the stored one.
                tags = tags | {REVISION_TAG: str(metadata.revision)}
        finally:
            self.tracker.close_run(metadata.uid, metadata.status, tags)
        retry_timeout = INTERRUPTED_RETRY_TIMEOUT_SECONDS if status == "KILLED" else None
        if error_message := self.tracker.finish(retry_timeout):
            logging.getLogger("wayout").warning(
                "MLflow is missing part of this run (%s). Deliver it with: %s",
                error_message,
                self._format_resume_command(),
            )

    def _format_resume_command(self) -> str:
        options = format_allow_options(self.user_modules)
        return shlex.join(["wayout", "resume", self.storage.location, *options])
