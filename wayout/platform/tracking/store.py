"""Tracking URIs, and the tags that identify a run in an MLflow store."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from wayout.common.errors import InputError
from wayout.platform.config.uris import SQLITE_PREFIX
from wayout.platform.storage.local import DEFAULT_ROOT

DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")
# MLflow's own retries take minutes; the writer process retries instead.
NO_RETRY_ENVIRONMENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
ARTIFACT_DIRECTORY = "mlflow-artifacts"
UID_TAG, LOCATION_TAG, REVISION_TAG = "wayout.uid", "wayout.folder", "wayout.revision"
NOTE_TAG = "mlflow.note.content"


@dataclass(frozen=True)
class StoredRun:
    """The state of a run in the MLflow store."""

    run_id: str
    is_finished: bool
    last_step: int | None
    location: str | None
    """The run directory that last wrote to it."""
    revision: int
    """That directory's `RunMetadata.revision` at the time."""


def get_configured_uri(spec_uri: str | None) -> str | None:
    return spec_uri or os.getenv("MLFLOW_TRACKING_URI") or None


def resolve_tracking_uri(
    spec_uri: str | None = None,
    previous_uri: str | None = None,
    output_directory: Path | None = None,
) -> str:
    """Returns the first of `spec_uri`, MLFLOW_TRACKING_URI, `previous_uri` and the default.

    Raises InputError if the URI is unsupported, or is a SQLite file inside `output_directory`.
    """
    if (previous_file := get_sqlite_path(previous_uri or "")) and not previous_file.exists():
        previous_uri = None
    uri = get_configured_uri(spec_uri) or previous_uri or f"{SQLITE_PREFIX}{DEFAULT_ROOT}/mlflow.db"
    if file := get_sqlite_path(uri):
        if output_directory and file.is_relative_to(output_directory):
            raise InputError(
                f"--out {output_directory}: would contain the MLflow store; use a subdirectory"
            )
        return format_sqlite_uri(file)
    if not (is_server(uri) or uri.startswith(("databricks", *DATABASE_SCHEMES))):
        raise InputError(
            f"tracking URI {redact_password(uri)}: expected an MLflow server (http://HOST:PORT) "
            "or a database (sqlite:///FILE)"
        )
    return uri


def format_sqlite_uri(file: Path) -> str:
    return SQLITE_PREFIX + quote(str(file), safe="/ ")


def get_sqlite_path(uri: str) -> Path | None:
    is_file = uri.startswith(SQLITE_PREFIX)
    return Path(os.path.abspath(unquote(uri.removeprefix(SQLITE_PREFIX)))) if is_file else None


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def check_reachable_by_jobs(uri: str | None) -> None:
    if not (uri and is_server(uri)):
        raise InputError(
            "a job's metrics would be lost in a local MLflow store: run `mlflow server` where the "
            "cluster can reach it, and set MLFLOW_TRACKING_URI=http://HOST:PORT"
        )


def get_storable_uri(uri: str) -> str | None:
    """Returns `uri`, or None if it contains a password."""
    return None if urlsplit(uri).password else uri


def redact_password(text: str, uri: str | None = None) -> str:
    """Returns `text` with the password of `uri` masked. `uri` defaults to `text`."""
    password = urlsplit(uri or text).password
    return text.replace(f":{password}@", ":***@") if password else text
