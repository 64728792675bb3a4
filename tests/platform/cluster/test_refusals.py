import os
import socket
import time

import pytest
from support import find_free_port, run_wayout

SERVER_ENVIRONMENT = {"MLFLOW_TRACKING_URI": "http://127.0.0.1:1"}


def get_submit_error(address, variables, *command):
    result = run_wayout("submit", "--address", address, "--", *command, env=os.environ | variables)
    assert result.returncode == 2
    return result.stderr


@pytest.mark.parametrize(
    ("variables", "command", "expected_message"),
    [
        ({}, "train maze --out /shared/run", "set MLFLOW_TRACKING_URI"),
        ({"MLFLOW_TRACKING_URI": "sqlite:///a.db"}, "resume /shared/run", "mlflow server"),
        (SERVER_ENVIRONMENT, "train maze", "give --out"),
        (SERVER_ENVIRONMENT, "train maze --out here", "absolute path"),
        (SERVER_ENVIRONMENT, "train maze --out s3://key:secret@bucket/run", "AWS_ variables"),
        ({"MLFLOW_TRACKING_URI": "http://me:secret@127.0.0.1:1"}, "train maze", "cluster's nodes"),
        (
            SERVER_ENVIRONMENT,
            "train maze algorithm.gama=1 --out /shared/run",
            "did you mean 'gamma'",
        ),
        (
            SERVER_ENVIRONMENT,
            "resume /shared/run tracking.uri=http://me:secret@host",
            "in the environment",
        ),
        (SERVER_ENVIRONMENT, "ui", "train, sweep or resume"),
    ],
)
def test_submit_rejects_options_that_lose_results_or_leak_credentials(
    variables, command, expected_message
):
    message = get_submit_error(f"http://127.0.0.1:{find_free_port()}", variables, *command.split())
    assert expected_message in message
    assert "secret" not in message


def test_unresponsive_address_times_out():
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        start_time = time.monotonic()
        address = f"127.0.0.1:{unresponsive_server.getsockname()[1]}"
        assert "cannot be reached" in get_submit_error(
            address, SERVER_ENVIRONMENT, "resume", "/shared/run"
        )
        assert time.monotonic() - start_time < 30
