"""Tracking for Wayout's algorithms in a user's own `tune.Tuner`."""

import logging
import uuid
from typing import Any

from ray.tune import Callback
from ray.tune.experiment import Trial

from wayout.platform.config.loader import flatten_dict
from wayout.platform.storage.metrics_log import make_metrics_row, prefix_metrics
from wayout.platform.tracking.provenance import get_provenance_tags
from wayout.platform.tracking.store import resolve_tracking_uri
from wayout.platform.tracking.tracker import Tracker


class MLflowCallback(Callback):
    """Logs a parent run, and a child run per trial with its settings and metrics by env step.

    `name` is the parent run's name, and `uri` defaults to MLFLOW_TRACKING_URI or the store in
    ./runs. A restored Tuner continues the same runs.
    """

    _tracker: Tracker
    """Created by `setup`."""

    def __init__(self, name: str = "tune", experiment: str = "wayout", uri: str | None = None):
        self._name, self._experiment, self._uri = name, experiment, uri
        self._uid = uuid.uuid4().hex

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tracker"}

    def setup(self, **_: Any) -> None:
        self._tracker = Tracker(resolve_tracking_uri(self._uri), self._experiment)
        self._tracker.wait_until_ready()
        self._tracker.open_run(self._uid, self._name, {}, get_provenance_tags())

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        config = trial.get_trainable_cls().get_default_config().update_from_dict(trial.config)
        params = flatten_dict(
            {
                "algorithm": config.get_settings().model_dump(mode="json"),
                "task": {"name": config.env, **config.env_config},
                "seed": config.seed,
            }
        )
        name = ", ".join(f"{key}={value}" for key, value in trial.evaluated_params.items())
        self._tracker.open_run(
            self._get_trial_uid(trial), name or str(trial), params, {}, parent_uid=self._uid
        )

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        metrics = prefix_metrics("train", result["train"] | {"episodes": result["episodes"]})
        self._tracker.log_metrics(
            self._get_trial_uid(trial), [make_metrics_row(result["env_steps"], metrics)]
        )

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        self._tracker.close_run(self._get_trial_uid(trial), "FINISHED", {})

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._tracker.close_run(self._get_trial_uid(trial), "FAILED", {})

    def on_experiment_end(self, trials: list[Trial], **_: Any) -> None:
        statuses = {trial.status for trial in trials}
        is_complete = statuses <= {"TERMINATED", "ERROR"}
        status = "FAILED" if statuses == {"ERROR"} else "FINISHED" if is_complete else "KILLED"
        self._tracker.close_run(self._uid, status, {})
        if error_message := self._tracker.finish():
            logging.getLogger("wayout").warning(
                "MLflow is missing part of this experiment: %s", error_message
            )

    def _get_trial_uid(self, trial: Trial) -> str:
        return f"{self._uid}-{trial.trial_id}"
