"""The Tune Trainable of one trial. It writes its own checkpoints, as a single run does."""

import gc
import socket
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import ray
from ray.tune import Trainable

from wayout.common.errors import InputError
from wayout.common.serialization import read_arrays, write_arrays
from wayout.platform.config.loader import store_spec
from wayout.platform.evaluation.metrics import (
    WORST_FITNESS,
    Metrics,
    compute_fitness,
    get_metric,
    pool_evaluations,
)
from wayout.platform.evaluation.report import draw_validation_routes
from wayout.platform.storage.locations import open_storage
from wayout.platform.storage.metrics_log import METRICS_FILE, MetricsLog
from wayout.platform.training.trainer import Trainer
from wayout.platform.tuning.definition import read_stored_sweep
from wayout.platform.tuning.history import (
    OBJECTIVE,
    RETURN_METRIC,
    SCORED_STEPS,
    build_sweep_metrics,
)
from wayout.platform.tuning.trial_store import (
    get_seed_prefixes,
    get_trial_storage,
    summarize_evaluations,
)


class SweepTrial(Trainable):
    """Trains one policy per seed. Its number is its Tune trial name, since PBT replaces configs.

    The trainers are built in the first `step`, so that an error is reported as a result and the
    actor can be reused.
    """

    _is_heap_frozen = False

    def setup(self, config: dict[str, Any]) -> None:
        self._trainers: list[Trainer] = []
        self._is_done = False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._close_trainers()
        self.setup(new_config)
        gc.collect()  # reference cycles would keep the replay buffer alive for many trials
        if not self._is_heap_frozen:  # `gc.get_freeze_count` would traverse all frozen objects
            gc.freeze()  # the remaining objects belong to libraries, and slow each collection
            self._is_heap_frozen = True
        return True

    def _build_trainers(self) -> None:
        sweep_storage = open_storage(self.config["location"])
        self._sweep = sweep = read_stored_sweep(sweep_storage, {})
        self._trial_storage = storage = get_trial_storage(sweep_storage, int(self.trial_name))
        specs = sweep.build_trial_specs(self.config["trial"]["point"])
        storage.pull(METRICS_FILE)
        store_spec(specs[0], storage.path)
        self._metrics_log = MetricsLog(storage.path)
        for spec, prefix in zip(specs, get_seed_prefixes(len(specs)), strict=True):
            self._trainers.append(Trainer(spec, storage.get_child(prefix)))

    def step(self) -> dict[str, Any]:
        try:
            if not self._trainers:
                self._build_trainers()
            return self._run_iteration()
        except Exception as error:
            self._is_done = True
            status = "lost" if isinstance(error, OSError) else "failed"
            update = {"status": status, "error": f"{type(error).__name__}: {error}"}
            objective = WORST_FITNESS.to_objective()
            return {
                "done": True,
                OBJECTIVE: objective,
                SCORED_STEPS: 0,
                "rows": [],
                "record": update,
            }

    def _run_iteration(self) -> dict[str, Any]:
        """Runs an iteration of the trainers with the fewest env steps. Returns the Tune result."""
        trainers, settings = self._trainers, self._sweep.settings
        metric_names: set[str] = set()
        if active_trainers := [trainer for trainer in trainers if not trainer.get_stop_reason()]:
            steps = min(trainer.algorithm.env_steps for trainer in active_trainers)
            active_trainers = [
                trainer for trainer in active_trainers if trainer.algorithm.env_steps == steps
            ]
            for trainer in active_trainers:
                metric_names.update(trainer.run_iteration())
        steps = max(trainer.algorithm.env_steps for trainer in active_trainers or trainers)
        metrics = {
            name: fmean(
                trainer.recent_metrics[name]
                for trainer in trainers
                if name in trainer.recent_metrics
            )
            for name in sorted(metric_names)
        }
        seed_evaluations = [trainer.best_metrics for trainer in trainers]
        kept_metrics = pool_evaluations(seed_evaluations)
        if RETURN_METRIC in metrics and kept_metrics:
            self._check_metric(kept_metrics)
            metrics |= build_sweep_metrics(kept_metrics, settings.metric)
        if settings.scheduler == "pbt":
            values = settings.get_values(self.config["trial"]["point"]).items()
            metrics |= {
                f"setting/{key}": value for key, value in values if isinstance(value, int | float)
            }
        rows = self._metrics_log.append(steps, metrics)

        self._is_done = all(trainer.get_stop_reason() for trainer in trainers)
        for trainer in trainers:
            if not self._is_done:
                trainer.save_if_due()
            elif trainer.spec.task.has_plans:
                draw_validation_routes(trainer.spec, trainer.storage.path)
        if self._is_done:
            self._trial_storage.push()
        # PBT ranks trials by their latest policies, since those are what it copies.
        evaluation = kept_metrics
        if settings.scheduler == "pbt" and not self._is_done:
            evaluation = pool_evaluations([trainer.latest_metrics for trainer in trainers])
        return {
            "done": self._is_done,
            OBJECTIVE: compute_fitness(evaluation, settings.metric).to_objective(),
            SCORED_STEPS: max(trainer.evaluated_steps for trainer in active_trainers or trainers),
            "rows": rows,
            "record": {
                "status": "finished" if self._is_done else "running",
                **summarize_evaluations(seed_evaluations, settings.metric),
                "best_env_steps": max(
                    trainer.best_metrics["env_steps"] if trainer.best_metrics else 0
                    for trainer in trainers
                ),
                "env_steps": steps,
                "seconds": sum(trainer.get_counters()["seconds"] for trainer in trainers),
                "node": f"{socket.gethostname()} ({ray.util.get_node_ip_address()})",
            },
        }

    def _check_metric(self, evaluation: Metrics) -> None:
        metric = self._sweep.settings.metric
        if evaluation["success_rate"] is None and get_metric(evaluation, metric) is None:
            raise InputError(f"sweep.metric: this task reports no {metric}")

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """Tune calls this only to pause or clone a trial."""
        for index, trainer in enumerate(self._trainers):
            write_arrays(Path(checkpoint_dir, str(index)), "checkpoint", trainer.get_state())
        self._save_trainers()

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        self._build_trainers()
        for index, trainer in enumerate(self._trainers):
            trainer.restore_state(read_arrays(Path(checkpoint_dir, str(index)), "checkpoint"))

    def cleanup(self) -> None:
        if not self._is_done:
            self._save_trainers()
        self._close_trainers()

    def _save_trainers(self) -> None:
        for trainer in self._trainers:
            trainer.save()
            self._trial_storage.push()

    def _close_trainers(self) -> None:
        for trainer in self._trainers:
            with suppress(Exception):  # its runners may have died
                trainer.close()
