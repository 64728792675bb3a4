"""Runs `wayout` commands in subprocesses and measures their wall time."""

import json
import os
import shutil
import subprocess
import sys
import time
from typing import Any

from benchmarks.tables import PROJECT_ROOT

BUILD_DIRECTORY = PROJECT_ROOT / "build"
# The presets were tuned on other seeds; docs/results.md lists the exceptions.
SEEDS = range(5, 10)
FIRE_SEEDS = SEEDS[:3]


def run_command(*arguments: object) -> dict[str, Any]:
    """Returns the command's JSON result, with its `wall_seconds` added."""
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    environment = {
        key: value
        for key, value in os.environ.items()
        if key not in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS")
    }
    command = [sys.executable, "-m", "wayout", *map(str, arguments), "--json"]
    start_time = time.monotonic()
    process = subprocess.run(
        command, capture_output=True, text=True, cwd=BUILD_DIRECTORY, env=environment
    )
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{process.stderr}")
    return json.loads(process.stdout) | {"wall_seconds": time.monotonic() - start_time}


def train_run(name: str, seed: int, *arguments: object) -> dict[str, Any]:
    run_directory = BUILD_DIRECTORY / "results" / f"{name}-{seed}"
    shutil.rmtree(run_directory, ignore_errors=True)
    return run_command("train", *arguments, "--seed", seed, "--out", run_directory)
