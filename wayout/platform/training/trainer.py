"""Trains one policy, in iterations that `wayout train` or a sweep's trial runs."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from wayout.algos.core.algorithm import BuildOptions, TrainableAlgorithm
from wayout.algos.core.episode_metrics import VALIDATION_SEEDS
from wayout.algos.nn.networks import use_torch_threads
from wayout.common.errors import InputError
from wayout.common.signals import AbortedError, abort_when
from wayout.platform.config.loader import store_spec
from wayout.platform.config.spec import Spec
from wayout.platform.config.stopping import (
    get_evaluation_budget,
    get_grace_seconds,
    get_reached_limits,
)
from wayout.platform.evaluation.evaluator import Evaluator, compute_metrics, make_episode_seeds
from wayout.platform.evaluation.metrics import Metrics, get_metric, get_ranking_key, meets_quality
from wayout.platform.storage.checkpoints import (
    CHECKPOINT_DIRECTORY,
    read_checkpoint,
    write_checkpoint,
)
from wayout.platform.storage.local import RunStorage
from wayout.platform.storage.metrics_log import prefix_metrics
from wayout.platform.storage.policies import POLICY_DIRECTORY, read_validation, write_policy
from wayout.platform.tracking.model import write_model_files
from wayout.platform.training.initial_weights import (
    load_initial_weights,
    select_preprocessing_version,
)

REPORTS_PER_EVALUATION = 4
TRAINING_TO_SAVE_TIME_RATIO = 25  # limits checkpoints to 4% of the time
# How long a round may still take after an interrupt, and after `stop.seconds`.
INTERRUPT_TIMEOUT_SECONDS = 1.5
MIN_ROUND_GRACE_SECONDS = 15.0
CLOSE_TIMEOUT_SECONDS = 1.0


class Trainer:
    """Starts from the last checkpoint in `storage`, or else from `spec.init_from` if it is set."""

    def __init__(
        self,
        spec: Spec,
        storage: RunStorage,
        is_interrupted: Callable[[], bool] = lambda: False,
        max_iteration_seconds: float = math.inf,
    ) -> None:
        """`run_iteration` starts no new round after `max_iteration_seconds`."""
        self.spec, self.storage, self.is_interrupted = spec, storage, is_interrupted
        self._max_iteration_seconds = max_iteration_seconds
        self._is_round_aborted = False
        """An aborted round leaves a valid policy, but no state from which to continue exactly."""
        storage.pull(CHECKPOINT_DIRECTORY, POLICY_DIRECTORY)
        state = read_checkpoint(storage.path)
        self.best_metrics = read_validation(storage.path / POLICY_DIRECTORY)
        self.latest_metrics: Metrics | None = None
        """Like `best_metrics`, a validation's metrics and the `env_steps` at which it ran."""
        self.recent_metrics: dict[str, float] = {}
        """The last value of each metric."""
        self._seconds, self._has_written_policy_metadata = 0.0, False
        self._busy_since: float | None = None
        self._evaluator = Evaluator(spec.task.for_split("validation"), spec.evaluation.episodes)
        self._validation_seeds = make_episode_seeds(0, spec.evaluation.episodes, VALIDATION_SEEDS)
        self.algorithm = build_algorithm(spec)
        self.algorithm.should_pause = self._should_pause
        self.algorithm.is_interrupted = lambda: self.is_interrupted()
        if state:
            self.restore_state(state)
        elif spec.init_from:
            load_initial_weights(self.algorithm, spec)
        self._next_save_time = time.monotonic() + spec.checkpoint.every_seconds
        self._saved_progress: tuple[int, int | None] | None = self._get_progress()

    def _get_progress(self) -> tuple[int, int | None]:
        """Returns the env steps that were trained, and those of the last validation."""
        return self.algorithm.env_steps, self.evaluated_steps if self.latest_metrics else None

    @contextmanager
    def _measure_time(self) -> Iterator[None]:
        """Counts only this trainer's work, since the seeds of a trial share one process."""
        self._busy_since = time.monotonic()
        try:
            yield
        finally:
            self._seconds, self._busy_since = self.get_counters()["seconds"], None

    def get_counters(self) -> dict[str, Any]:
        busy_since = self._busy_since
        return {
            "steps": self.algorithm.env_steps,
            "episodes": self.algorithm.episodes,
            "seconds": self._seconds + (time.monotonic() - busy_since if busy_since else 0),
        }

    @property
    def evaluated_steps(self) -> int:
        return self.latest_metrics["env_steps"] if self.latest_metrics else 0

    def get_stop_reason(self) -> str | None:
        """A run stops only once its last policy has been validated."""
        latest = self.latest_metrics
        if latest is None or self.evaluated_steps != self.algorithm.env_steps:
            return None
        if self._is_complete(latest) and meets_quality(latest, self.spec.stop.quality):
            return "quality"
        return next(iter(self._get_reached_limits()), None)

    def run_iteration(self) -> dict[str, float]:
        """Trains for about a second, validates if that is due, and returns the metrics.

        An interrupted validation is repeated by the next call, before any more training.
        """
        metrics: dict[str, float] = {}
        with self._measure_time():
            is_unevaluated = self.algorithm.env_steps > self.evaluated_steps
            if not ((is_unevaluated or self._is_initial_policy()) and self._should_evaluate()):
                metrics |= self._train()
            if self._should_evaluate() and not self.is_interrupted():
                metrics |= prefix_metrics("eval", self._evaluate())
        self.recent_metrics |= metrics
        return metrics

    def _train(self) -> dict[str, float]:
        algorithm, limit, deadline = self.algorithm, self.spec.stop.seconds, math.inf
        steps_before, start_time = algorithm.env_steps, time.perf_counter()
        if limit:
            grace_seconds = max(get_grace_seconds(limit), MIN_ROUND_GRACE_SECONDS)
            deadline = start_time + max(limit - self.get_counters()["seconds"], 0) + grace_seconds
        is_finished = False
        try:
            with (
                suppress(AbortedError),
                abort_when(
                    lambda: self.is_interrupted() or time.perf_counter() > deadline,
                    INTERRUPT_TIMEOUT_SECONDS,
                ),
            ):
                means, is_finished = algorithm.train()["train"], True
        finally:
            self._is_round_aborted |= not is_finished
        if not is_finished:
            if not self.is_interrupted():
                logging.getLogger("wayout").warning(
                    "A round was aborted at stop.seconds, and its steps are not counted."
                )
            return {}
        steps_per_second = (algorithm.env_steps - steps_before) / (time.perf_counter() - start_time)
        return prefix_metrics(
            "train", means | {"episodes": algorithm.episodes, "steps_per_second": steps_per_second}
        )

    def _should_pause(self) -> bool:
        iteration_seconds = time.monotonic() - (self._busy_since or time.monotonic())
        is_overdue = iteration_seconds > self._max_iteration_seconds
        return self.is_interrupted() or is_overdue or self._should_evaluate()

    def _should_evaluate(self) -> bool:
        return self._is_evaluation_due() or bool(self._get_reached_limits())

    def _is_complete(self, metrics: Metrics) -> bool:
        """Whether a validation ran all of its episodes; `stop.seconds` can shorten one."""
        return metrics["episodes"] >= self.spec.evaluation.episodes

    def _get_reached_limits(self) -> list[str]:
        return get_reached_limits(self.spec.stop, self.get_counters())

    def _is_evaluation_due(self) -> bool:
        interval = self.spec.evaluation.every_steps
        is_new_interval = self.algorithm.env_steps // interval > self.evaluated_steps // interval
        return is_new_interval or self._is_initial_policy()

    def _is_initial_policy(self) -> bool:
        """The weights of `init_from` are validated at step 0, and kept if training harms them."""
        return self.spec.init_from is not None and self.latest_metrics is None

    def _evaluate(self) -> Metrics:
        policy, quality = self.algorithm.export_policy(), self.spec.stop.quality
        time_budget = get_evaluation_budget(self.spec.stop.seconds, self.get_counters()["seconds"])
        try:
            with use_torch_threads(), abort_when(self.is_interrupted):
                seeds = self._validation_seeds
                records = self._evaluator.run_episodes(policy, seeds, time_budget=time_budget)
        except AbortedError:
            return {}
        metrics, best = compute_metrics(records), self.best_metrics
        self.latest_metrics = latest = metrics | {"env_steps": self.algorithm.env_steps}
        if best is None or self._get_selection_key(latest) > self._get_selection_key(best):
            self.best_metrics = latest
            if not self._has_written_policy_metadata:
                store_spec(self.spec, self.storage.path / POLICY_DIRECTORY)
                write_model_files(self.storage.path / POLICY_DIRECTORY, self.spec.task, policy)
                self._has_written_policy_metadata = True
            write_policy(self.storage.path / POLICY_DIRECTORY, policy, latest)
            self.storage.push()
        # Some envs set `is_success` only on a success, so time-outs alone do not rule it out.
        may_report_success = metrics["timeout_rate"] == 1 and not self._get_reached_limits()
        if metrics["success_rate"] is None and not (
            may_report_success or "train/success_rate" in self.recent_metrics
        ):
            for name in quality or {}:
                if get_metric(metrics, name) is None:
                    raise InputError(f"stop.quality: {self.spec.task.name} reports no {name}")
        # The count is a metric only when it is less than `evaluation.episodes`.
        return metrics | {"episodes": None} if self._is_complete(metrics) else metrics

    def _get_selection_key(self, metrics: Metrics) -> tuple:
        """The policy with the highest key is saved. A tie goes to the one that trained longer.

        A shortened validation is too noisy to displace a complete one.
        """
        if self.spec.evaluation.keep == "last":
            return (metrics["env_steps"],)
        return (
            self._is_complete(metrics),
            *get_ranking_key(metrics, self.spec.stop.quality),
            metrics["env_steps"],
        )

    def save_if_due(self) -> None:
        if time.monotonic() >= self._next_save_time:
            self.save()

    def save(self) -> None:
        progress = self._get_progress()
        if self._saved_progress != progress and not self._is_round_aborted:
            start_time = time.monotonic()
            with self._measure_time():
                write_checkpoint(self.storage.path, self.get_state(), self.spec.checkpoint.keep)
                self.storage.push()
            self._saved_progress, now = progress, time.monotonic()
            interval_seconds = max(
                self.spec.checkpoint.every_seconds, TRAINING_TO_SAVE_TIME_RATIO * (now - start_time)
            )
            self._next_save_time = now + interval_seconds

    def get_state(self) -> dict[str, Any]:
        return {
            "algorithm": self.algorithm.get_training_state(),
            "seconds": self.get_counters()["seconds"],
            "latest": self.latest_metrics,
            "recent": self.recent_metrics,
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        self.algorithm.restore_training_state(state["algorithm"])
        self.latest_metrics, self.recent_metrics = state["latest"], state["recent"]
        self._seconds, self._saved_progress = state["seconds"], None

    def close(self) -> None:
        # A remote runner responds only after its round, and is killed when this wait is aborted.
        with (
            suppress(AbortedError),
            abort_when(
                lambda: self._is_round_aborted or self.is_interrupted(), CLOSE_TIMEOUT_SECONDS
            ),
        ):
            self.algorithm.stop()
        self._evaluator.envs.close()


def build_algorithm(spec: Spec) -> TrainableAlgorithm:
    options = BuildOptions(
        seed=spec.seed,
        runner_count=int(spec.resources.runners),
        cpus_per_runner=spec.resources.cpus_per_runner,
        gpu_count=spec.resources.gpus,
        max_steps_per_iteration=spec.evaluation.every_steps // REPORTS_PER_EVALUATION,
        preprocessing_version=select_preprocessing_version(spec),
    )
    return spec.algorithm.build_algorithm(*spec.task.get_env_arguments(), options)
