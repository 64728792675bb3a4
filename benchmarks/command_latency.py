"""Wall time of whole commands, at a typical input size (`scale` 1) and at ten times that."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.runs import BUILD_DIRECTORY, run_command, train_run

FAST_OVERRIDES = ("resources.runners=0", "evaluation.episodes=10", "evaluation.final_episodes=10")
GYMNASIUM_SCRIPT = """
import sys, gymnasium, wayout
env = gymnasium.make("wayout/Evacuation-v0", map=sys.argv[1])
env.reset(seed=0)
for _ in range(int(sys.argv[2])):
    if any(env.step([0.5, 0.1])[2:4]):
        env.reset()
"""


def time_python(*arguments: object) -> float:
    start_time = time.monotonic()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.monotonic() - start_time


def _time_command(*arguments: object) -> float:
    return run_command(*arguments)["wall_seconds"]


def _write_room_plan(cell_count: int) -> Path:
    """Writes a square plan of about `cell_count` cells: 4 x 4 rooms with a door in each wall."""
    rows, columns = np.indices((round(cell_count**0.5),) * 2) % 5
    plan = np.where(((rows == 4) & (columns != 1)) | ((columns == 4) & (rows != 2)), "#", ".")
    plan[0, 0] = "E"
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    (path := BUILD_DIRECTORY / f"rooms-{cell_count}.txt").write_text("\n".join(map("".join, plan)))
    return path


@cache
def _train_cached(*arguments: object) -> str:
    return train_run(f"latency-{abs(hash(arguments))}", 0, *arguments, *FAST_OVERRIDES)["run_dir"]


def _get_evacuation_run() -> str:
    return _train_cached("evacuation", "stop.steps=102400")


def time_evaluate(scale: int) -> float:
    return _time_command("evaluate", _get_evacuation_run(), "--episodes", 1000 * scale)


def time_evaluate_preset(preset: str, steps: int, episodes: int, scale: int) -> float:
    run = _train_cached(preset, f"stop.steps={steps}", f"algorithm.lr_decay_steps={steps}")
    return _time_command("evaluate", run, "--episodes", episodes * scale)


def time_compare(scale: int) -> float:
    return _time_command(
        "compare", "evacuation", _get_evacuation_run(), "astar", "--episodes", 1000 * scale
    )


def time_route(scale: int) -> float:
    goal = 5 * int((250_000 * scale) ** 0.5 / 5) - 5
    return _time_command(
        "route",
        "--map",
        _write_room_plan(250_000 * scale),
        "--from",
        "0,0",
        "--to",
        f"{goal},{goal}",
    )


def time_rescue(scale: int) -> float:
    run = _train_cached("fire", "--map", _write_room_plan(100 * scale), "stop.steps=16384")
    return _time_command("rescue", run, "--victim", "none")


def time_export(scale: int) -> float:
    width, output_path = round(128 * scale**0.5), BUILD_DIRECTORY / "latency.onnx"
    output_path.unlink(missing_ok=True)
    run = _train_cached("evacuation", "stop.steps=1", f"algorithm.hidden=[{width},{width}]")
    return _time_command("export", run, "--onnx", output_path)


def time_resume(scale: int) -> float:
    steps, run_copy = 500_000 * scale, BUILD_DIRECTORY / "latency-resumed"
    no_learning_overrides = (
        f"algorithm.{name}={steps}" for name in ("replay_size", "learning_starts")
    )
    run = _train_cached(
        "evacuation",
        f"stop.steps={steps}",
        *no_learning_overrides,
        f"evaluation.every_steps={steps}",
    )
    shutil.rmtree(run_copy, ignore_errors=True)
    return _time_command("resume", shutil.copytree(run, run_copy), f"stop.steps={steps + 2000}")


def time_gymnasium_make(scale: int) -> float:
    return time_python("-c", GYMNASIUM_SCRIPT, _write_room_plan(3200 * scale), 10_000 * scale)


# By row label.
COMMANDS: dict[str, Callable[[int], float]] = {
    "`evaluate`, 1,000 episodes": time_evaluate,
    "`evaluate` of `any-building`, 100 episodes": partial(
        time_evaluate_preset, "any-building", 256_000, 100
    ),
    "`evaluate` of `evacuation-spreading`, 200 episodes": partial(
        time_evaluate_preset, "evacuation-spreading", 51_200, 200
    ),
    "`evaluate` of `plume`, 1,000 episodes": partial(time_evaluate_preset, "plume", 512_000, 1000),
    "`compare` with `astar`, 1,000 episodes": time_compare,
    "`route`, across 250,000 cells": time_route,
    "`rescue`, of 100 empty cells": time_rescue,
    "`export`, 20,000 weights": time_export,
    "`resume`, to its end, with 500,000 steps in replay": time_resume,
    "`gymnasium.make` on 3,200 cells, and 10,000 steps": time_gymnasium_make,
}
time_help = partial(time_python, "-m", "wayout", "--help")
