"""The handle through which a command writes to MLflow.

The writing is done by another process, so that a slow or absent store never stalls training, and
so that runs are still closed when this process is killed.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import wayout
from wayout.common.errors import InputError
from wayout.platform.storage.metrics_log import MetricsRow
from wayout.platform.tracking.store import (
    NO_RETRY_ENVIRONMENT,
    StoredRun,
    is_server,
    redact_password,
)

CONNECT_TIMEOUT_SECONDS = 5


class Tracker:
    def __init__(self, uri: str, experiment: str, uid: str | None = None) -> None:
        self.uri = uri
        self.stored_run: StoredRun | None = None
        """The run that the store already has for `uid`, once the tracker is ready."""
        self.before_next_write: Callable[[], None] | None = None
        """Called once, before the next `open_run`, `log_metrics` or `close_run`."""
        self.run_ids: dict[str, str] = {}
        """MLflow's id for each uid, once its run exists."""
        self.artifact_location = ""
        self._error_message: str | None = None
        self._is_ready = False
        self._started, self._responded = threading.Event(), threading.Event()
        package_parent = str(Path(wayout.__file__).parents[1])
        paths = filter(None, [package_parent, os.getenv("PYTHONPATH")])
        self._writer_process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.writer_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=NO_RETRY_ENVIRONMENT | os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            start_new_session=True,
            text=True,
        )
        self._reader_thread = threading.Thread(target=self._read_responses, daemon=True)
        self._reader_thread.start()
        self._send_message(uri=uri, experiment=experiment, uid=uid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def wait_until_ready(self) -> None:
        """Blocks until the store responds, and raises InputError if it does not."""
        self._started.wait()
        if not self._responded.wait(CONNECT_TIMEOUT_SECONDS if is_server(self.uri) else None):
            self._error_message = f"no response within {CONNECT_TIMEOUT_SECONDS} s"
        if not self._is_ready:
            raise InputError(f"MLflow at {redact_password(self.uri)}: {self._error_message}")

    def open_run(
        self,
        uid: str,
        name: str,
        params: dict[str, Any],
        tags: dict[str, str],
        directory: Path | None = None,
        artifacts: list[str] | None = None,
        parent_uid: str | None = None,
        is_finished: bool = False,
    ) -> None:
        """Finds or creates the run. Uploads the `artifacts` in `directory` now and on close.

        A run that `is_finished` is only being sent again, and stays FINISHED after a kill.
        """
        self.run_pending_callback()
        run = {"uid": uid, "name": name, "params": params, "tags": tags, "parent_uid": parent_uid}
        files = {"directory": str(directory), "artifacts": artifacts or []}
        self._send_message(method="open_run", is_finished=is_finished, **run, **files)

    def log_metrics(self, uid: str, rows: list[MetricsRow]) -> None:
        """Logs `rows`. Steps that the store has are skipped, so a log can be sent again."""
        self.run_pending_callback()
        if rows:
            self._send_message(method="log_metrics", uid=uid, rows=rows)

    def close_run(self, uid: str, status: str, tags: dict[str, str]) -> None:
        """Ends the run with `status`. A tag with an empty value is removed."""
        self.run_pending_callback()
        self._send_message(method="close_run", uid=uid, status=status, tags=tags)

    def run_pending_callback(self) -> None:
        callback, self.before_next_write = self.before_next_write, None
        if callback:
            callback()

    def finish(self, retry_timeout: float | None = None) -> str | None:
        """Waits for pending writes, and marks open runs KILLED. Returns an error message, if any.

        `retry_timeout` replaces the number of seconds for which an unreachable store is retried.
        """
        if retry_timeout is not None:
            self._send_message(retry_timeout=retry_timeout)
        assert self._writer_process.stdin is not None
        if not self._is_ready and self._error_message and not self._responded.is_set():
            self._writer_process.kill()
        with suppress(BrokenPipeError):
            self._writer_process.stdin.close()
        if self._writer_process.wait():
            self._error_message = self._error_message or "the writer process exited unexpectedly"
        self._reader_thread.join()
        return self._error_message

    def _send_message(self, **message: Any) -> None:
        assert self._writer_process.stdin is not None
        with suppress(BrokenPipeError):  # `finish` reports it
            print(json.dumps(message, default=str), file=self._writer_process.stdin, flush=True)

    def _read_responses(self) -> None:
        assert self._writer_process.stdout is not None
        with self._writer_process.stdout as responses:
            for line in responses:
                match json.loads(line):
                    case {"started": True}:
                        self._started.set()
                    case {"ready": location, "stored_run": stored_run}:
                        self.stored_run = StoredRun(**stored_run) if stored_run else None
                        self._is_ready, self.artifact_location = True, location
                        self._responded.set()
                    case {"uid": uid, "run_id": run_id}:
                        self.run_ids[uid] = run_id
                    case {"error": error_message}:
                        self._error_message = redact_password(error_message, self.uri)
        if not self._is_ready:
            self._error_message = self._error_message or "the writer process exited unexpectedly"
        self._started.set()
        self._responded.set()
