"""Helpers that run the command, manage processes, and inspect runs and MLflow stores."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import psutil
from fork_server import MLFLOW_LIBRARIES, TRAINING_LIBRARIES, Fork

from wayout.common.serialization import read_arrays

WAYOUT = str(Path(sys.executable).with_name("wayout"))
PROJECT_ROOT = Path(__file__).parents[1]


def run_wayout(*arguments, timeout=480, fork=False, **options):
    """With `fork`, the command starts with its libraries imported: see `fork_server`."""
    command = [WAYOUT, *map(str, arguments)]
    if not fork:
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        status = ForkedProcess(command, stdout, stderr, **options).wait(timeout)
        outputs = [Path(file.name).read_text() for file in (stdout, stderr)]
    return subprocess.CompletedProcess(command, status, *outputs)


def run_wayout_json(*arguments, **options):
    result = run_wayout(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


class ForkedProcess(psutil.Process):
    """A `wayout` command that the fork server runs."""

    def __init__(self, command, stdout, stderr, env=None):
        with open(os.devnull) as stdin:
            streams = [file.fileno() for file in (stdin, stdout, stderr)]
            self._fork = Fork(command, TRAINING_LIBRARIES + MLFLOW_LIBRARIES, streams, env)
        self._init(self._fork.pid, _ignore_nsp=True)  # as psutil.Popen: it may have exited

    def wait(self, timeout=None):
        return self._fork.wait(timeout)


@contextmanager
def start_background_process(*command, fork=False, **options):
    """Yields a process with a `read_output` method, and kills it and its descendants on exit."""
    start_process = ForkedProcess if fork else partial(psutil.Popen, start_new_session=True)
    with tempfile.NamedTemporaryFile() as log:
        process = start_process(list(map(str, command)), stdout=log, stderr=log, **options)
        process.read_output = Path(log.name).read_text
        try:
            yield process
        except BaseException as error:
            error.add_note(f"{command[:3]} printed:\n{process.read_output()[-3000:]}")
            raise
        finally:
            kill_process_tree(process)


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        for descendant in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
    process.wait()


def get_live_processes(processes):
    live_processes = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                live_processes.append(process)
    return live_processes


def find_children_by_title(process, title):
    """Returns the descendants whose command line contains `title`."""
    matches = []
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if title in " ".join(child.cmdline()):
                matches.append(child)
    return matches


def wait_until(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.05)
    return value


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_url_reachable(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        opener.open(url, timeout=2).close()
    except urllib.error.HTTPError:
        return True
    except OSError:
        return False
    return True


@contextmanager
def start_mlflow_server(directory, port, host="127.0.0.1"):
    command = [sys.executable, "-m", "mlflow", "server", "--host", host, "--port", port]
    command += ["--backend-store-uri", f"sqlite:///{directory}/server.db", "--workers", "1"]
    command += ["--artifacts-destination", f"{directory}/artifacts"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with start_background_process(*command, env=environment, cwd=directory):
        wait_until(lambda: is_url_reachable(f"http://{host}:{port}/health"))
        yield f"http://{host}:{port}"


def read_weights(run_directory):
    return read_arrays(Path(run_directory, "policy/policy.safetensors"), "policy")["weights"]


def are_equal(first, second):
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(are_equal(first[k], second[k]) for k in first)
    return np.array_equal(first, second, equal_nan=isinstance(first, np.ndarray))


class TrackingStore:
    def __init__(self, uri):
        self.uri = uri

    @cached_property
    def client(self):
        from mlflow import MlflowClient

        return MlflowClient(self.uri)

    def find_runs_by_tag(self, tag, value):
        experiments = [experiment.experiment_id for experiment in self.client.search_experiments()]
        return self.client.search_runs(experiments, f"tags.`{tag}` = '{value}'")

    def get_run(self, directory):
        """Returns the only MLflow run of a local run directory."""
        (run,) = self.find_runs_by_tag(
            "wayout.uid", json.loads(Path(directory, "run.json").read_text())["uid"]
        )
        return run

    def get_child_runs(self, run_id):
        children = self.find_runs_by_tag("mlflow.parentRunId", run_id)
        return sorted(children, key=lambda run: run.info.run_name)

    def get_metric_steps(self, run_id, metric):
        return sorted(point.step for point in self.client.get_metric_history(run_id, metric))

    def has_unique_steps(self, run_id, last_step):
        """Whether each 50-step report of `make_guess_spec` up to `last_step` is logged once."""
        steps = self.get_metric_steps(run_id, "train/episodes")
        return len(set(steps)) == len(steps) and set(steps) >= set(range(50, last_step + 1, 50))

    def list_artifacts(self, run_id, path=None):
        names = set()
        for item in self.client.list_artifacts(run_id, path):
            names |= self.list_artifacts(run_id, item.path) if item.is_dir else {item.path}
        return names
