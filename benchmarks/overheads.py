"""The time and memory that whole commands need in addition to training."""

import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import wayout
from benchmarks.runs import BUILD_DIRECTORY, run_command, train_run
from wayout.algos.rllib.ray_logging import silence_ray
from wayout.common.files import dump_yaml
from wayout.platform.config.loader import load_spec
from wayout.platform.storage.metrics_log import read_metrics_rows


def _sample_memory_gigabytes(*arguments: object) -> np.ndarray:
    """Samples the summed proportional set size of a command's processes once per second."""
    readings = []
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(run_command, *arguments)
        while not future.done():
            with suppress(psutil.Error):
                processes = psutil.Process().children(recursive=True)
                readings.append(sum(process.memory_full_info().pss for process in processes))
            time.sleep(1)
        future.result()
    return np.array(readings) / 1e9


def measure_demo_memory() -> float:
    return _sample_memory_gigabytes(
        "train", "evacuation", "resources.runners=1", "stop.steps=512000"
    ).max()


def _measure_memory_growth(*arguments: object) -> float:
    """Returns the percent growth from the third tenth of a command's duration to the ninth."""
    segments = np.array_split(_sample_memory_gigabytes(*arguments), 10)
    return 100 * (np.median(segments[8]) / np.median(segments[2]) - 1)


def measure_run_memory_growth() -> float:
    return _measure_memory_growth("train", "evacuation", "stop.steps=null", "stop.seconds=1200")


def measure_sweep_memory_growth() -> float:
    return _measure_memory_growth("sweep", _write_sweep_spec(100, 204800))


def measure_replay_memory() -> float:
    """Returns the gigabytes that filling `fire-paper`'s replay buffer adds to the process."""
    from wayout.platform.training.trainer import build_algorithm

    with silence_ray():
        spec = load_spec("fire-paper", {"algorithm.learning_starts": 10**9})
        algorithm, initial_bytes = build_algorithm(spec), psutil.Process().memory_info().rss
        while algorithm.env_steps < spec.algorithm.replay_size:
            algorithm.train()
    return (psutil.Process().memory_info().rss - initial_bytes) / 1e9


def _measure_run_phases(*arguments: object) -> tuple[float, float, float]:
    """Returns a run's seconds of start-up, of training, and of everything else."""
    start_time, run = time.time(), run_command("train", *arguments)
    rows = [
        row for row in read_metrics_rows(Path(run["run_dir"])) if "train/episodes" in row["metrics"]
    ]
    speeds = [row["metrics"]["train/steps_per_second"] for row in rows]
    training_seconds = np.diff([row["step"] for row in rows], prepend=0) / speeds
    startup_seconds = rows[0]["time"] / 1000 - start_time - training_seconds[0]
    return (
        startup_seconds,
        training_seconds.sum(),
        run["wall_seconds"] - startup_seconds - training_seconds.sum(),
    )


def measure_first_step_seconds(runner_count: int) -> float:
    """Times to the end of the first training step, when any remote runner has started."""
    single_step_overrides = ("stop.steps=1", "evaluation.episodes=1", "evaluation.final_episodes=1")
    return sum(
        _measure_run_phases(
            "evacuation", f"resources.runners={runner_count}", *single_step_overrides
        )[:2]
    )


def measure_overhead_percent() -> float:
    _, training_seconds, other_seconds = _measure_run_phases("evacuation")
    return 100 * other_seconds / (training_seconds + other_seconds)


def _write_sweep_spec(trials: int, steps: int) -> Path:
    spec = {"base": "maze", "stop": {"steps": steps}, "evaluation": {"episodes": 100}}
    spec["sweep"] = {"space": {"algorithm.lr": {"uniform": [1e-3, 3e-3]}}, "trials": trials}
    spec["sweep"]["concurrency"] = 2
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    (path := BUILD_DIRECTORY / "overhead.yaml").write_text(dump_yaml(spec))
    return path


def measure_trial_overhead_seconds() -> float:
    """Returns the core-seconds per additional near-empty trial, with tracking and plots."""
    short_seconds, long_seconds = (
        run_command("sweep", _write_sweep_spec(trials, 2048))["wall_seconds"] for trials in (4, 24)
    )
    return 2 * (long_seconds - short_seconds) / (24 - 4)


def measure_act_microseconds() -> float:
    """Times `act` on single observations, with the `evacuation` preset's networks."""
    run = train_run("act", 0, "evacuation", "stop.steps=8000", "resources.runners=0")
    policy = wayout.load_policy(run["run_dir"])
    observation = policy.observation_space.sample()
    return 1e6 * timeit.timeit(lambda: policy.act(observation), number=10_000) / 10_000


def measure_map_load_seconds() -> float:
    """Times the whole `wayout map` command on a 4000 x 4000 ROS map."""
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    pixels = np.random.default_rng(0).choice(np.uint8([0, 205, 254]), (4000, 4000))
    Image.fromarray(pixels).save(BUILD_DIRECTORY / "large.png", compress_level=1)
    metadata = {"image": "large.png", "resolution": 0.05, "origin": [0, 0, 0]}
    metadata |= {"occupied_thresh": 0.65, "free_thresh": 0.2}
    (BUILD_DIRECTORY / "large.yaml").write_text(dump_yaml(metadata))
    return run_command("map", "large.yaml")["wall_seconds"]
