"""The MLflow writer process: it executes a Tracker's messages, and retries during outages."""

import atexit
import gc
import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

# How long an unreachable store is retried after the command ends. `wayout resume` sends the rest.
RETRY_TIMEOUT_SECONDS = 10
RETRY_INTERVAL_SECONDS = 0.5
FLUSH_INTERVAL_SECONDS = 1.0


def main() -> None:
    # Only EOF on stdin stops this process, so that open runs are closed after a signal.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    gc.set_threshold(100_000)  # a command waits for this process to start, and to end
    atexit.register(gc.freeze)
    response_descriptor, sys.stdout = sys.stdout.fileno(), sys.stderr

    def send_response(**message: Any) -> None:
        try:
            os.write(response_descriptor, f"{json.dumps(message)}\n".encode())
        except BrokenPipeError:
            return  # the command was killed

    messages: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
    input_closed = threading.Event()
    retry_timeout: float = RETRY_TIMEOUT_SECONDS

    def read_messages() -> None:
        nonlocal retry_timeout
        for line in sys.stdin:
            if not line.endswith("\n"):
                continue
            if "retry_timeout" in (message := json.loads(line)):
                retry_timeout = message["retry_timeout"]
            else:
                messages.put(message)
        input_closed.set()
        messages.put(None)

    threading.Thread(target=read_messages, daemon=True).start()
    from wayout.platform.tracking.mlflow_writer import (
        MlflowWriter,
        describe_error,
        is_transient_error,
    )

    send_response(started=True)
    if (settings := messages.get()) is None:
        return
    try:
        writer = MlflowWriter(settings["uri"], settings["experiment"])
        stored_run = writer.describe_run(settings["uid"]) if settings["uid"] else None
    except Exception as error:
        send_response(error=describe_error(error))
        return
    send_response(
        ready=writer.artifact_location, stored_run=asdict(stored_run) if stored_run else None
    )

    def call_with_retries(action: Callable[[], None]) -> None:
        failing_since = time.monotonic()
        while True:
            try:
                return action()
            except Exception as error:
                if not is_transient_error(error):
                    return send_response(error=describe_error(error))
                if not input_closed.is_set():
                    failing_since = time.monotonic()
                elif time.monotonic() - failing_since > retry_timeout:
                    send_response(error=describe_error(error))
                    sys.exit()
                time.sleep(RETRY_INTERVAL_SECONDS)

    while (message := messages.get()) is not None:
        method, uid = message.pop("method"), message["uid"]
        if method == "open_run" or uid in writer.runs:
            call_with_retries(partial(getattr(writer, method), **message))
        if method == "open_run" and uid in writer.run_ids:
            send_response(uid=uid, run_id=writer.run_ids[uid])
        if messages.empty():
            for open_uid in writer.runs:
                call_with_retries(partial(writer.flush_metrics, open_uid))
            input_closed.wait(FLUSH_INTERVAL_SECONDS)
    for uid, run in list(writer.runs.items()):
        call_with_retries(
            partial(writer.close_run, uid, "FINISHED" if run.is_finished else "KILLED", {})
        )


if __name__ == "__main__":
    main()
