"""Training seconds until a policy reaches a quality threshold, for Wayout and its peers."""

import json
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.runs import run_command
from wayout.algos.core.agent import Agent
from wayout.algos.core.episode_metrics import TEST_SEEDS
from wayout.platform.config.loader import load_spec
from wayout.platform.config.spec import Spec
from wayout.platform.evaluation.evaluator import Evaluator, compute_metrics, make_episode_seeds
from wayout.platform.evaluation.metrics import get_metric, meets_quality

WAYOUT, BENCHMARK_NAMES = "Wayout", ("success", "spl", "room")
# The hyperparameters that `benchmarks.racing` found for each implementation.
TUNED_PATH = Path(__file__).with_name("tuned.json")
EPISODE_COUNT, SCREENING_EPISODE_COUNT = 1000, 40
MIN_INTERVAL_SECONDS, INTERVAL_FRACTION = 0.1, 0.05


@dataclass(frozen=True)
class QualityBenchmark:
    """A task with quality thresholds by row label. Each implementation has tuned settings."""

    name: str
    preset: str
    thresholds: dict[str, dict[str, float]]
    peers: tuple[str, ...]
    base_overrides: dict[str, Any]

    def load_spec(self, settings: dict[str, Any] | None = None, seed: int = 0) -> Spec:
        return load_spec(self.preset, self.get_overrides(settings or {}) | {"seed": seed})

    def get_overrides(self, settings: dict[str, Any]) -> dict[str, Any]:
        algorithm_overrides = {f"algorithm.{key}": value for key, value in settings.items()}
        return self.base_overrides | algorithm_overrides | {"resources.runners": 0}


def build_benchmarks(maps: Path | None) -> dict[str, QualityBenchmark]:
    success, continuous_peers = {"success_rate": 0.99}, ("SBX TD3", "SB3 TD3", "SB3 PPO")
    spl_thresholds = {
        f"`evacuation` to 99% with SPL {spl:.2f}": success | {"spl": spl} for spl in (0.8, 0.85)
    }
    benchmarks = [
        QualityBenchmark(
            "success",
            "evacuation",
            {"`evacuation` to 99% success": success},
            continuous_peers[::-1],
            {},
        ),
        QualityBenchmark("spl", "evacuation", spl_thresholds, continuous_peers, {}),
    ]
    if maps:
        map_overrides = {"task.map": str(maps / "movingai/room-64-64-8.map"), "task.exits": "1,1"}
        shortest_thresholds = {"room-64-64-8 to 99% shortest routes": {"shortest_rate": 0.99}}
        benchmarks.append(
            QualityBenchmark(
                "room", "maze", shortest_thresholds, ("SB3 DQN", "SB3 PPO"), map_overrides
            )
        )
    return {benchmark.name: benchmark for benchmark in benchmarks}


def load_tuned_settings(benchmark: QualityBenchmark, implementation: str) -> dict[str, Any]:
    return json.loads(TUNED_PATH.read_text())[benchmark.name][implementation]


class TrainingTimer:
    """Measures training time without evaluations, which run after 0.1 s or 5% more training."""

    def __init__(
        self, benchmark: QualityBenchmark, timeout: float, seed_range: tuple[int, int]
    ) -> None:
        self._thresholds, self._timeout = list(benchmark.thresholds.values()), timeout
        task = benchmark.load_spec().task
        if task.name == "maze":  # every shortest path is shorter, and failures end sooner
            task = task.model_copy(update={"max_steps": 256})
        self._evaluator = Evaluator(task, EPISODE_COUNT)
        self._seeds = make_episode_seeds(0, EPISODE_COUNT, seed_range)
        self.seconds = [math.inf] * len(benchmark.thresholds)
        self.process_seconds = [math.inf] * len(benchmark.thresholds)
        self.best_progress = 0.0
        """The best evaluation so far, as a fraction of the last threshold."""
        self._next_evaluation_seconds = MIN_INTERVAL_SECONDS
        self._start_time = 0.0
        self.evaluation_seconds = 0.0

    def start(self) -> None:
        self._start_time = time.perf_counter()

    def exclude_time(self, seconds: float) -> None:
        self._start_time += seconds

    def is_evaluation_due(self) -> bool:
        return time.perf_counter() - self._start_time >= self._next_evaluation_seconds

    def evaluate_and_check_stop(self, agent: Agent) -> bool:
        """Evaluates `agent`, and returns True once every threshold or the timeout is reached."""
        evaluation_start = time.perf_counter()
        training_seconds = evaluation_start - self._start_time
        process_seconds = time.time() - psutil.Process().create_time()
        metrics = compute_metrics(
            self._evaluator.run_episodes(agent, self._seeds[:SCREENING_EPISODE_COUNT])
        )
        if get_metric(metrics, next(iter(self._thresholds[0]))) >= 0.9:
            metrics = compute_metrics(self._evaluator.run_episodes(agent, self._seeds))
            for index, threshold in enumerate(self._thresholds):
                if meets_quality(metrics, threshold) and math.isinf(self.seconds[index]):
                    self.seconds[index] = training_seconds
                    self.process_seconds[index] = process_seconds - self.evaluation_seconds
        self.best_progress = max(
            self.best_progress,
            min(metrics[key] / value for key, value in self._thresholds[-1].items()),
        )
        self._start_time = time.perf_counter() - training_seconds
        self.evaluation_seconds += time.perf_counter() - evaluation_start
        self._next_evaluation_seconds = training_seconds + max(
            MIN_INTERVAL_SECONDS, INTERVAL_FRACTION * training_seconds
        )
        return training_seconds >= self._timeout or math.isfinite(max(self.seconds))


def run_training(
    benchmark: QualityBenchmark,
    implementation: str,
    settings: dict[str, Any],
    seed: int,
    timeout: float,
    seed_range: tuple[int, int] = TEST_SEEDS,
) -> TrainingTimer:
    timer = TrainingTimer(benchmark, timeout, seed_range)
    if implementation == WAYOUT:
        _train_wayout(benchmark.load_spec(settings, seed), timer)
    else:
        from benchmarks.peer_training import train_peer

        train_peer(implementation, benchmark.load_spec(), settings, seed, timer)
    return timer


def _train_wayout(spec: Spec, timer: TrainingTimer) -> None:
    from wayout.algos.rllib.ray_logging import silence_ray

    with silence_ray():
        from wayout.platform.training.trainer import build_algorithm

        algorithm = build_algorithm(spec)
        algorithm.should_pause = timer.is_evaluation_due
        timer.start()
        while not (
            timer.is_evaluation_due() and timer.evaluate_and_check_stop(algorithm.export_policy())
        ):
            algorithm.train()
        algorithm.stop()


def measure_seconds(
    benchmark: QualityBenchmark, implementation: str, seed: int, timeout: float
) -> np.ndarray:
    """Returns the seconds to each threshold, as [(training only, whole process), threshold]."""
    settings, warm_up_seconds = load_tuned_settings(benchmark, implementation), 0.0
    if not implementation.startswith("SBX"):  # kernel loading is start-up, like SBX's JIT
        warm_up = run_training(benchmark, implementation, settings, seed, 0)
        warm_up_seconds = warm_up.evaluation_seconds + MIN_INTERVAL_SECONDS
    timer = run_training(benchmark, implementation, settings, seed, timeout)
    return np.array([timer.seconds, np.subtract(timer.process_seconds, warm_up_seconds)])


def measure_command_seconds(
    benchmark: QualityBenchmark, threshold: dict[str, float], seed: int
) -> float:
    """Times the whole `wayout train` command with `threshold` as its `stop.quality`."""
    overrides = benchmark.get_overrides(load_tuned_settings(benchmark, WAYOUT))
    overrides |= {"stop.quality": threshold, "stop.steps": None, "stop.seconds": 600}
    arguments = [
        f"{key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in overrides.items()
    ]
    result = run_command("train", benchmark.preset, *arguments, "--seed", seed)
    return result["wall_seconds"] if result["stopped_by"] == "quality" else math.inf
