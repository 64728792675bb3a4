"""MLflow tags for the provenance of a run: command, commit, versions and plan."""

import hashlib
import json
import os
import platform
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import wayout
from wayout.envs.core.config import TaskSettings

LIBRARIES = ("ray", "torch", "mlflow", "gymnasium", "numba", "numpy")
# A submitted job has neither the user's checkout nor their command line.
ORIGIN_VARIABLE = "WAYOUT_ORIGIN"


def get_origin_tags() -> dict[str, str]:
    """Returns the tags for the command line and the Git commits."""
    if ORIGIN_VARIABLE in os.environ:
        return json.loads(os.environ[ORIGIN_VARIABLE])
    program = Path(sys.argv[0])
    is_wayout = program.name == "wayout" or program.parent.name == "wayout"
    # Another program's arguments may hold secrets.
    command = shlex.join(["wayout", *sys.argv[1:]]) if is_wayout else program.name
    tags = {
        "wayout.command": command,
        "mlflow.source.name": "wayout" if is_wayout else program.name,
    }
    if commit := _get_git_commit(Path.cwd()):
        tags["mlflow.source.git.commit"] = commit.removesuffix("-dirty")
        tags["mlflow.source.git.dirty"] = str(commit.endswith("-dirty")).lower()
    checkout = Path(wayout.__file__).parents[1]
    if (checkout / ".git").exists() and (commit := _get_git_commit(checkout)):
        tags["version.wayout_commit"] = commit
    return tags


def get_provenance_tags(task: TaskSettings | None = None) -> dict[str, str]:
    tags = {"version.wayout": wayout.__version__, "version.python": platform.python_version()}
    tags |= {f"version.{name}": version(name) for name in LIBRARIES}
    if task and (test_file_hash := task.hash_test_file()):
        tags["wayout.test_data_sha256"] = test_file_hash
    return tags | (get_plan_tags(task) if task else {}) | get_origin_tags()


def get_plan_tags(task: TaskSettings) -> dict[str, str]:
    """Returns the tag with the SHA-256 of the task's plans, or no tag if it has none."""
    hashes = [plan.compute_fingerprint() for plan in task.read_maps().values()]
    if len(hashes) > 1:
        hashes = [hashlib.sha256("".join(hashes).encode()).hexdigest()]
    return {"wayout.plan_sha256": hashes[0]} if hashes else {}


def _get_git_commit(directory: Path) -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.TimeoutExpired):
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=5)
        return result.stdout.strip()
    return None
