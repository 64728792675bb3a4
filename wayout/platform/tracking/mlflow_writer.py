"""Writes runs to an MLflow store. Every operation is idempotent, so that it can be retried."""

import getpass
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from wayout.common.atomic import atomic_replace
from wayout.platform.storage.integrity import is_well_formed, list_files
from wayout.platform.storage.local import DEFAULT_ROOT
from wayout.platform.storage.metrics_log import MetricsRow
from wayout.platform.tracking.keys import MAX_KEY_LENGTH, encode_key, encode_value
from wayout.platform.tracking.relocation import format_artifact_location, relocate_artifacts
from wayout.platform.tracking.store import (
    ARTIFACT_DIRECTORY,
    DATABASE_SCHEMES,
    LOCATION_TAG,
    REVISION_TAG,
    UID_TAG,
    StoredRun,
    format_sqlite_uri,
    get_sqlite_path,
)

NAME_TAG, ENCODED_KEYS_TAG = "mlflow.runName", "wayout.encoded_keys"
METRICS_PER_BATCH = 1000
# Without this tag, the UI opens on its GenAI pages.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


@dataclass
class OpenRun:
    directory: Path
    artifacts: list[str]
    tags: set[str]
    last_steps: dict[str, int]
    is_finished: bool
    pending_metrics: list[Metric] = field(default_factory=list)


class MlflowWriter:
    def __init__(self, uri: str, experiment_name: str) -> None:
        store_file = get_sqlite_path(uri)
        directory = store_file.parent if store_file else DEFAULT_ROOT.absolute()
        if store_file:
            directory.mkdir(parents=True, exist_ok=True)
        # A tracking server chooses its own artifact location.
        is_database = uri.startswith(DATABASE_SCHEMES)
        location = format_artifact_location(directory / ARTIFACT_DIRECTORY) if is_database else None
        # Two commands that create a store at once would race on its migration.
        with FileLock(f"{store_file}.lock") if store_file else nullcontext():
            if store_file and not store_file.exists():
                _create_sqlite_store(store_file)
            relocate_artifacts(uri)
            self._client = MlflowClient(uri)
            experiment = self._client.get_experiment_by_name(experiment_name)
            if experiment is None:
                try:
                    self._client.create_experiment(experiment_name, location, EXPERIMENT_TAGS)
                except MlflowException as error:
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":
                        raise
                experiment = self._client.get_experiment_by_name(experiment_name)
        assert experiment is not None
        if experiment.lifecycle_stage != "active":
            raise ValueError(
                f"experiment '{experiment_name}' is deleted; restore it, or set tracking.experiment"
            )
        self._experiment_id = experiment.experiment_id
        self.artifact_location = experiment.artifact_location
        self.runs: dict[str, OpenRun] = {}
        self.run_ids: dict[str, str] = {}

    def describe_run(self, uid: str) -> StoredRun | None:
        run = find_run(self._client, [self._experiment_id], uid)
        return describe_run(run) if run else None

    def open_run(
        self,
        uid: str,
        name: str,
        params: dict[str, Any],
        tags: dict[str, str],
        parent_uid: str | None,
        directory: str,
        artifacts: list[str],
        is_finished: bool,
    ) -> None:
        client, tags = self._client, tags | {NAME_TAG: name}
        if parent_uid in self.run_ids:
            tags["mlflow.parentRunId"] = self.run_ids[parent_uid]
        if run := find_run(client, [self._experiment_id], uid):
            if not is_finished:
                client.update_run(run.info.run_id, "RUNNING")
        else:
            with suppress(KeyError, OSError):
                tags["mlflow.user"] = getpass.getuser()
            initial_tags = _encode_tags(tags | {UID_TAG: uid})
            run = client.create_run(
                self._experiment_id, tags=initial_tags, run_name=initial_tags[NAME_TAG]
            )
        # Registered first, so that the run gets its metrics and final status even after an error.
        self.run_ids[uid] = run_id = run.info.run_id
        self.runs[uid] = OpenRun(
            Path(directory), artifacts, set(run.data.tags), _get_last_steps(run), is_finished
        )
        new_params, stored_params = [], run.data.params
        for key, value in params.items():
            if (encoded_key := encode_key(key)) not in stored_params:
                new_params.append(Param(encoded_key, encode_value(value)))
            elif stored_params[encoded_key] != encode_value(value):
                tags[f"now.{key}"] = encode_value(value)  # a logged param cannot change
        if original_keys := {encode_key(key): key for key in params if encode_key(key) != key}:
            tags[ENCODED_KEYS_TAG] = json.dumps(original_keys)
        new_tags = [
            RunTag(key, value)
            for key, value in _encode_tags(tags).items()
            if run.data.tags.get(key) != value
        ]
        with suppress(Exception):  # `close_run` tries again
            files = [name for name in artifacts if Path(directory, name).is_file()]
            self._upload_artifacts(uid, files)
        errors = _log_entities(new_tags, lambda batch: client.log_batch(run_id, tags=batch))
        errors += _log_entities(new_params, lambda batch: client.log_batch(run_id, params=batch))
        _raise_first_error(errors)

    def log_metrics(self, uid: str, rows: list[MetricsRow]) -> None:
        run = self.runs[uid]
        for row in rows:
            for name, value in row["metrics"].items():
                key = encode_key(name)
                if isinstance(value, int | float) and row["step"] > run.last_steps.get(key, -1):
                    run.pending_metrics.append(Metric(key, float(value), row["time"], row["step"]))
                    run.last_steps[key] = row["step"]

    def flush_metrics(self, uid: str) -> None:
        _raise_first_error(self._send_metrics(uid))

    def _send_metrics(self, uid: str) -> list[str]:
        pending_metrics, run_id, errors = self.runs[uid].pending_metrics, self.run_ids[uid], []
        while pending_metrics:
            errors += _log_entities(
                pending_metrics[:METRICS_PER_BATCH],
                lambda batch: self._client.log_batch(run_id, batch),
            )
            del pending_metrics[:METRICS_PER_BATCH]
        return errors

    def close_run(self, uid: str, status: str, tags: dict[str, str]) -> None:
        client, run, run_id = self._client, self.runs[uid], self.run_ids[uid]
        errors, tags = self._send_metrics(uid), _encode_tags(tags)
        for name in [name for name in run.tags if tags.get(name) == ""]:
            client.delete_tag(run_id, name)
            run.tags.remove(name)
        new_tags = [RunTag(key, value) for key, value in tags.items() if value]
        errors += _log_entities(new_tags, lambda batch: client.log_batch(run_id, tags=batch))
        try:
            self._upload_artifacts(uid, run.artifacts)
        except Exception as error:
            # If the next call succeeds, the store is reachable, so a retry would fail again.
            errors.append(f"its artifacts could not be stored: {describe_error(error)}")
        client.set_terminated(run_id, status)
        del self.runs[uid]
        _raise_first_error(errors)

    def _upload_artifacts(self, uid: str, names: list[str]) -> None:
        """Uploads file by file, which a local store does atomically. Skips damaged files."""
        directory, errors = self.runs[uid].directory, []
        for name in list_files(directory, names):
            if is_well_formed(directory / name):
                parent = name.rpartition("/")[0] or None
                self._client.log_artifact(self.run_ids[uid], str(directory / name), parent)
            else:
                errors.append(f"{directory / name} is damaged")
        _raise_first_error(errors)


def find_run(client: MlflowClient, experiment_ids: list[str], uid: str) -> Run | None:
    return next(iter(client.search_runs(experiment_ids, f"tags.`{UID_TAG}` = '{uid}'")), None)


def describe_run(run: Run) -> StoredRun:
    revision = run.data.tags.get(REVISION_TAG, "")
    return StoredRun(
        run_id=run.info.run_id,
        is_finished=run.info.status == "FINISHED",
        last_step=max(_get_last_steps(run).values(), default=None),
        location=run.data.tags.get(LOCATION_TAG),
        revision=int(revision) if revision.isdecimal() else 0,
    )


def _get_last_steps(run: Run) -> dict[str, int]:
    return {metric.key: metric.step for metric in run.data.to_proto().metrics}


def _create_sqlite_store(store_file: Path) -> None:
    """Creates it atomically: MLflow cannot open a database whose migration was killed."""
    with atomic_replace(store_file) as temporary_path:
        Path(f"{temporary_path}-journal").unlink(missing_ok=True)
        MlflowClient(format_sqlite_uri(temporary_path)).search_experiments()


def _encode_tags(tags: Mapping[str, object]) -> dict[str, str]:
    encoded = {encode_key(key): encode_value(value) for key, value in tags.items()}
    if NAME_TAG in encoded:  # it is also stored in a shorter column
        encoded[NAME_TAG] = encoded[NAME_TAG][:MAX_KEY_LENGTH]
    return encoded


def _log_entities[T](
    entities: Sequence[T], log_batch: Callable[[Sequence[T]], object]
) -> list[str]:
    """Logs all that the store accepts, by halving a rejected batch. Returns the others' errors."""
    try:
        log_batch(entities)
    except Exception as error:
        if is_transient_error(error):
            raise
        if len(entities) <= 1:
            return [describe_error(error)]
        middle = len(entities) // 2
        errors = _log_entities(entities[:middle], log_batch)
        return errors + _log_entities(entities[middle:], log_batch)
    return []


def _raise_first_error(errors: list[str]) -> None:
    if errors:
        raise ValueError(errors[0])


def is_transient_error(error: Exception) -> bool:
    """Whether a retry could succeed."""
    if isinstance(error, MlflowException):
        status = error.get_http_status_code()
        return status >= 500 or status == 429 or "database is locked" in str(error)
    return not isinstance(error, FileNotFoundError | PermissionError | ValueError | TypeError)


def describe_error(error: Exception) -> str:
    text = " ".join(str(error).split())
    if "Invalid Host header" in text:
        return "the server refuses this host name; add it to `mlflow server --allowed-hosts`"
    if "Max retries exceeded" in text or "Connection aborted" in text:
        return "the server cannot be reached"
    return text[:300]
