"""Measures the costs of a runner, the learner and the driver, and projects to more runners."""

import time
from functools import partial
from typing import Any
from unittest import mock

import wayout
from benchmarks.tables import write_row
from wayout.algos.rllib.ray_logging import silence_ray
from wayout.platform.config.loader import load_spec

MEASUREMENT_SECONDS = 4
PROJECTED_RUNNER_COUNTS = (8, 64, 256)
# By row label: a preset and its overrides.
SETUPS = {
    "`source`": ("source", {}),
    "`source`, `most_updates: 16`": ("source", {"algorithm.most_updates": 16}),
    "`evacuation`": ("evacuation", {}),
}


def _build_warm_algorithm(preset: str, runner_count: int, overrides: dict[str, Any]) -> Any:
    from wayout.platform.training.trainer import build_algorithm

    algorithm = build_algorithm(load_spec(preset, overrides | {"resources.runners": runner_count}))
    while algorithm.env_steps < algorithm.settings.learning_starts + 2048:
        algorithm.train()
    return algorithm


def _measure_rollout_rate(algorithm: Any) -> float:
    sample = partial(algorithm.config.env_runner_cls.sample, exploration=0.05)
    start_time, rollout_count = time.perf_counter(), 0
    while time.perf_counter() - start_time < MEASUREMENT_SECONDS:
        rollout_count += len(algorithm.runners.call(sample))
    return rollout_count / (time.perf_counter() - start_time)


def measure_search_sampling(runner_count: int) -> float:
    """Returns the env steps per second of `source`'s sampling, without learning."""
    with silence_ray(), wayout.ray_session():
        algorithm = _build_warm_algorithm("source", runner_count, {})
        steps = algorithm.settings.envs_per_runner * algorithm.settings.rollout_steps
        return steps * _measure_rollout_rate(algorithm)


def measure_costs(preset: str, overrides: dict[str, Any]) -> tuple[float, float, float]:
    """Returns the seconds per rollout: the runner's wall time, and learner and driver CPU time."""
    with silence_ray(), wayout.ray_session():
        algorithm, learn_durations = _build_warm_algorithm(preset, 1, overrides), []
        runner_seconds, learn = 1 / _measure_rollout_rate(algorithm), algorithm.learner.learn

        def timed_learn(*arguments: Any) -> Any:
            start_time = time.thread_time()
            result = learn(*arguments)
            learn_durations.append(time.thread_time() - start_time)
            return result

        with mock.patch.object(algorithm.learner, "learn", timed_learn):
            start_time, deadline = time.thread_time(), time.monotonic() + MEASUREMENT_SECONDS
            while time.monotonic() < deadline:
                algorithm.train()
            total_driver_seconds = time.thread_time() - start_time - sum(learn_durations)
    return (
        runner_seconds,
        sum(learn_durations) / len(learn_durations),
        total_driver_seconds / len(learn_durations),
    )


def write_projection(
    label: str, runner_seconds: float, learner_seconds: float, driver_seconds: float
) -> None:
    """Models a training step as the slower of a runner and the learner, plus the driver."""
    is_capped = "algorithm.most_updates" in SETUPS[label][1]

    def compute_throughput(runner_count: int) -> float:
        return runner_count / (
            max(runner_seconds, learner_seconds * (1 if is_capped else runner_count))
            + runner_count * driver_seconds
        )

    milliseconds = (
        f"{1000 * seconds:.1f}" for seconds in (runner_seconds, learner_seconds, driver_seconds)
    )
    speedups = (
        f"{compute_throughput(runner_count) / compute_throughput(1):.1f}x"
        for runner_count in PROJECTED_RUNNER_COUNTS
    )
    saturation = runner_seconds / (driver_seconds if is_capped else learner_seconds)
    write_row("performance.md", label, *milliseconds, f"{saturation:.1f}", *speedups)
