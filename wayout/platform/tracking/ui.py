"""`wayout ui`: MLflow's UI, bound to the loopback address."""

import os
import socket
import sys

from wayout.common.errors import InputError
from wayout.platform.config.spec import TrackingSettings
from wayout.platform.tracking.relocation import relocate_artifacts
from wayout.platform.tracking.store import (
    get_sqlite_path,
    is_server,
    redact_password,
    resolve_tracking_uri,
)
from wayout.platform.tracking.tracker import Tracker

HOST = "127.0.0.1"
# Without it, the UI opens on its GenAI pages.
TRAINING_PAGE_FRAGMENT = "#/experiments?workflowType=machine_learning"


def serve_ui(port: int) -> None:
    """Replaces this process with the MLflow server, so that no child process outlives it."""
    uri = resolve_tracking_uri()
    if is_server(uri):
        print(f"MLFLOW_TRACKING_URI is a server, which has its own UI: {redact_password(uri)}")
        return
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"port {port}: {os.strerror(error.errno or 0)}; try --port") from None
    if (store_file := get_sqlite_path(uri)) and not store_file.exists():
        with Tracker(uri, TrackingSettings().experiment) as tracker:
            tracker.wait_until_ready()
    relocate_artifacts(uri)
    url = f"http://{HOST}:{port}/{TRAINING_PAGE_FRAGMENT}"
    print(f"MLflow UI for {redact_password(uri)}; Ctrl-C ends it.\n{url}", flush=True)
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    command += ["--app-name", "wayout"]
    environment = {
        "PYTHONWARNINGS": "ignore",
        "MLFLOW_BACKEND_STORE_URI": uri,  # not an argument, which would expose a password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_LOGGING_LEVEL": "WARNING",
    }
    os.execve(sys.executable, command, os.environ | environment)
