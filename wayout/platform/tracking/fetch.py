"""Downloads artifacts by MLflow URI or by run uid."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock

from wayout.common.errors import InputError
from wayout.platform.tracking.relocation import contains_run, relocate_artifacts
from wayout.platform.tracking.store import (
    NO_RETRY_ENVIRONMENT,
    StoredRun,
    get_sqlite_path,
    redact_password,
    resolve_tracking_uri,
)


def fetch_artifacts(uri: str, candidate_paths: Sequence[str], output_directory: str) -> Path:
    """Downloads `uri` into `output_directory`, and returns the local path.

    If `uri` names a whole run, the first of `candidate_paths` that exists is downloaded.
    """
    tracking_uri = resolve_tracking_uri()
    if (store_file := get_sqlite_path(tracking_uri)) and not store_file.exists():
        raise InputError(
            f"{uri}: there is no MLflow store at {store_file}; set MLFLOW_TRACKING_URI"
        )
    relocate_artifacts(tracking_uri)
    from mlflow import MlflowClient, artifacts
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    from wayout.platform.tracking.mlflow_writer import describe_error

    with _configure_downloads():
        try:
            if uri.startswith("models:/"):
                downloaded_path = artifacts.download_artifacts(
                    uri,
                    dst_path=output_directory,
                    tracking_uri=tracking_uri,
                    registry_uri=tracking_uri,
                )
                return Path(downloaded_path)
            run_id, _, path = uri.removeprefix("runs:").strip("/").partition("/")
            # The client's own calls cache a run's artifact location, even across stores.
            artifact_uri = MlflowClient(tracking_uri).get_run(run_id).info.artifact_uri
            repository = get_artifact_repository(artifact_uri, tracking_uri=tracking_uri)
            for candidate in [path] if path else candidate_paths:
                if repository.list_artifacts(candidate) or candidate == path:
                    return Path(repository.download_artifacts(candidate, output_directory))
        except (MlflowException, OSError) as error:
            raise InputError(
                f"{uri}: {redact_password(describe_error(error), tracking_uri)}"
            ) from None
    return Path(output_directory)


def download_run(tracking_uri: str, uid: str, output_directory: Path) -> StoredRun | None:
    """Downloads all artifacts of the run `uid`. Returns None if the store cannot provide them."""
    if (store_file := get_sqlite_path(tracking_uri)) and not contains_run(store_file, uid):
        return None
    relocate_artifacts(tracking_uri)
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    from wayout.platform.tracking.mlflow_writer import describe_run, find_run

    with _configure_downloads():
        try:
            client = MlflowClient(tracking_uri)
            experiment_ids = [
                experiment.experiment_id for experiment in client.search_experiments()
            ]
            if (run := find_run(client, experiment_ids, uid)) is None:
                return None
            repository = get_artifact_repository(run.info.artifact_uri, tracking_uri=tracking_uri)
            repository.download_artifacts("", str(output_directory))
        except MlflowException, OSError:
            return None
    return describe_run(run)


def _configure_downloads() -> AbstractContextManager[object]:
    defaults = {"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false", "MLFLOW_HTTP_REQUEST_TIMEOUT": "8"}
    return mock.patch.dict(os.environ, NO_RETRY_ENVIRONMENT | defaults | os.environ)
