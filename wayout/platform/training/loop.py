"""Trains a run until it stops, and then evaluates its saved policy."""

import logging
from contextlib import closing
from typing import Any

from wayout.algos.core.episode_metrics import BARN_SCORE, MOTION_METRICS
from wayout.common.signals import defer_interrupts
from wayout.platform.config.spec import Spec
from wayout.platform.config.stopping import get_evaluation_budget
from wayout.platform.evaluation.report import evaluate_and_plot
from wayout.platform.storage.local import RunStorage
from wayout.platform.storage.metrics_log import MetricsLog, prefix_metrics
from wayout.platform.storage.run_metadata import RunMetadata
from wayout.platform.tracking.tracker import Tracker

# Progress is shown, and checkpoints are written, only between iterations.
MAX_ITERATION_SECONDS = 5.0


def run_training(
    spec: Spec, storage: RunStorage, metadata: RunMetadata, tracker: Tracker, progress: bool
) -> None:
    from wayout.platform.training.progress import show_run_progress
    from wayout.platform.training.trainer import Trainer

    metrics_log = MetricsLog(storage.path)
    # Building and restoring change nothing that is stored, so interrupts are not deferred yet.
    trainer = Trainer(spec, storage, max_iteration_seconds=MAX_ITERATION_SECONDS)
    with (
        defer_interrupts() as is_interrupted,
        closing(trainer),
        show_run_progress(trainer, progress) as update_progress,
    ):
        trainer.is_interrupted = is_interrupted
        while not ((reason := trainer.get_stop_reason()) or is_interrupted()):
            metrics = trainer.run_iteration()
            rows = metrics_log.append(trainer.algorithm.env_steps, metrics)
            tracker.log_metrics(metadata.uid, rows)
            trainer.save_if_due()
            update_progress()
        trainer.save()
        counters = trainer.get_counters()
    assert trainer.best_metrics is not None
    time_budget = get_evaluation_budget(spec.stop.seconds, counters["seconds"])
    evaluation = evaluate_and_plot(spec, storage.path, time_budget)
    if evaluation["episodes"] < spec.evaluation.final_episodes:
        logging.getLogger("wayout").warning(
            "stop.seconds left time for %d of %d final episodes; `wayout evaluate` runs them all.",
            evaluation["episodes"],
            spec.evaluation.final_episodes,
        )
    rows = metrics_log.append(counters["steps"], get_final_metrics(evaluation))
    tracker.log_metrics(metadata.uid, rows)
    metadata.result = {
        "env_steps": counters["steps"],
        "episodes": counters["episodes"],
        "train_seconds": counters["seconds"],
        "stopped_by": reason,
        "best_env_steps": trainer.best_metrics["env_steps"],
        "evaluation": evaluation,
    }


def get_final_metrics(evaluation: dict[str, Any]) -> dict[str, float]:
    names = ("success_rate", "spl", "mean_return", "mean_steps", *MOTION_METRICS, BARN_SCORE)
    return prefix_metrics("final", {name: evaluation.get(name) for name in names})
