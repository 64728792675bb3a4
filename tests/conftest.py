import gc
import os

import pytest
from fork_server import (
    SOCKET_VARIABLE,
    cache_frames_without_module,
    fork_writers_and_ray_workers,
    start_fork_server,
)
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # as in the CLI: each collection traverses every imported library

for name in [name for name in os.environ if name.startswith(("MLFLOW_", "RAY_", "AWS_"))]:
    del os.environ[name]
# Without cached bytecode, every command and Ray worker that a test starts compiles the package.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ |= {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "OMP_NUM_THREADS": "1",
    "PYTHONPATH": os.path.dirname(__file__),  # for toy_envs, in commands and in Ray's workers
}


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def _use_fork_server():
    cache_frames_without_module()
    with start_fork_server() as socket_path, fork_writers_and_ray_workers():
        os.environ[SOCKET_VARIABLE] = socket_path
        yield


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"


@pytest.fixture
def store(shared_store, monkeypatch):
    """A client of the MLflow store that commands in this test write to."""
    from support import TrackingStore

    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_store)
    return TrackingStore(shared_store)


def pytest_collection_modifyitems(items):
    """Runs slow tests first, so that both workers finish at about the same time."""
    slow_paths = ("test_sweeps", "tracking/", "integration/", "platform/", "rllib_builtin/")
    items.sort(key=lambda item: [part not in item.nodeid for part in slow_paths])
