"""Locates the policy file of a run, a sweep or an MLflow URI."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from wayout.algos.baselines.registry import BASELINES
from wayout.algos.core.agent import Agent
from wayout.common.errors import InputError
from wayout.platform.config.uris import is_mlflow_uri
from wayout.platform.storage.locations import open_storage
from wayout.platform.storage.policies import POLICY_DIRECTORY, POLICY_FILE, read_policy

BEST_DIRECTORY = "best"
# Relative to a run, and to a sweep.
POLICY_SUBDIRECTORIES = (POLICY_DIRECTORY, f"{BEST_DIRECTORY}/{POLICY_DIRECTORY}")


def load_policy(path_or_uri: str | os.PathLike, *, allow_imports: Iterable[str] = ()) -> Agent:
    """Loads the best policy of a run, a sweep or an MLflow run (`runs:/ID`). It imports no Ray.

    The result has `reset()`, and `act(observation)`, which takes the task's raw observation.
    `allow_imports` lists the modules that the policy may import, such as its encoder's.
    """
    with open_policy_file(path_or_uri) as path:
        return read_policy(path, allow_imports)


def open_agent_file(source: str) -> AbstractContextManager[Path | None]:
    """As `open_policy_file`, or None for a baseline."""
    return nullcontext() if source in BASELINES else open_policy_file(source)


@contextmanager
def open_policy_file(source: str | os.PathLike) -> Iterator[Path]:
    """Yields a policy's file, which is next to its spec. A download is deleted on exit."""
    if is_mlflow_uri(source):
        from wayout.platform.tracking.fetch import fetch_artifacts

        with tempfile.TemporaryDirectory(prefix="wayout-") as download_directory:
            path = fetch_artifacts(str(source), POLICY_SUBDIRECTORIES, download_directory)
            yield _find_policy_file(path, source)
    else:
        storage = open_storage(source)
        storage.pull(*([] if POLICY_FILE in storage.list_names() else POLICY_SUBDIRECTORIES))
        yield _find_policy_file(storage.path, source)


def _find_policy_file(path: Path, source: object) -> Path:
    if path.is_file():
        return path
    for subdirectory in ("", *POLICY_SUBDIRECTORIES):
        if (path / subdirectory / POLICY_FILE).is_file():
            return path / subdirectory / POLICY_FILE
    if path.is_dir():
        raise InputError(f"{source}: holds no policy; a run saves one at its first evaluation")
    raise InputError(f"{source}: no such run, policy or baseline ({', '.join(BASELINES)})")
