"""Runs a sweep's pending trials in Tune, and records their results."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from wayout.algos.rllib.ray_patches import exclude_credentials_from_runtime_env
from wayout.common.errors import InputError
from wayout.platform.storage.checkpoints import CHECKPOINT_DIRECTORY
from wayout.platform.storage.local import RunStorage
from wayout.platform.training.ray_session import set_environment
from wayout.platform.tuning.child_runs import ChildRuns
from wayout.platform.tuning.definition import Sweep
from wayout.platform.tuning.search import build_scheduler, build_search
from wayout.platform.tuning.trial_store import (
    TERMINAL_STATUSES,
    TrialRecord,
    TrialStatus,
    TrialStore,
    get_seed_prefixes,
    get_trial_storage,
)

TUNE_DIRECTORY = ".tune"
MAX_TRIAL_RESTARTS = 3
TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # a resume reads the trial store instead
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints even with verbose=0
}
WRITE_INTERVAL_SECONDS = 10


class SweepCallback(tune.Callback):
    """Copies Tune's trial events to the trial store and to MLflow."""

    def __init__(
        self,
        sweep: Sweep,
        storage: RunStorage,
        trial_store: TrialStore,
        child_runs: ChildRuns,
        report_trial: Callable[[TrialRecord], None],
    ) -> None:
        self._sweep, self._storage, self._trial_store = sweep, storage, trial_store
        self._child_runs, self._report_trial = child_runs, report_trial
        self._last_write_time = time.monotonic()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, for a restore that is never used here

    def is_out_of_time(self) -> bool:
        seconds = self._trial_store.seconds + time.monotonic() - self._last_write_time
        return seconds >= (self._sweep.settings.seconds or float("inf"))

    def write_trial_store(self) -> None:
        now = time.monotonic()
        self._trial_store.seconds += now - self._last_write_time
        self._last_write_time = now
        self._trial_store.write(self._storage)

    def _sync_record(self, trial: Trial) -> TrialRecord:
        """Returns the record of `trial`, created if it is new, with its current point."""
        number, point = int(str(trial)), trial.config["trial"]["point"]
        if number not in self._trial_store.entries:
            # Replaced instead of mutated: the live table reads it from another thread.
            record = TrialRecord(number=number, point=point)
            self._trial_store.entries = self._trial_store.entries | {number: record}
        record = self._trial_store.entries[number]
        record.point = dict(point)
        return record

    def on_trial_start(self, trial: Trial, **_: Any) -> None:
        record = self._sync_record(trial)
        record.status, record.error = "running", None
        self.write_trial_store()
        self._child_runs.open_run(record)

    def on_trial_result(self, trial: Trial, result: dict[str, Any], **_: Any) -> None:
        record = self._sync_record(trial)
        for name, value in result["record"].items():
            setattr(record, name, value)
        self._child_runs.log_metrics(record, result["rows"])
        if time.monotonic() - self._last_write_time > WRITE_INTERVAL_SECONDS:
            self.write_trial_store()

    def on_trial_complete(self, trial: Trial, **_: Any) -> None:
        record = self._sync_record(trial)
        self.end_trial(record, "stopped_early" if record.status == "running" else record.status)

    def on_trial_error(self, trial: Trial, **_: Any) -> None:
        record = self._sync_record(trial)
        record.error = "its process or node was lost, and it could not be restarted"
        self.end_trial(record, "lost")

    def end_trial(self, record: TrialRecord, status: TrialStatus) -> None:
        record.status = status
        self.write_trial_store()
        self._child_runs.close_run(record)
        self.remove_checkpoints(record)
        self._report_trial(record)

    def remove_checkpoints(self, record: TrialRecord) -> None:
        if record.status in TERMINAL_STATUSES:
            trial_storage = get_trial_storage(self._storage, record.number)
            for prefix in get_seed_prefixes(self._sweep.settings.seeds):
                trial_storage.remove(prefix + CHECKPOINT_DIRECTORY)


class ConditionStopper(tune.Stopper):
    """Stops all trials once `condition` returns True."""

    def __init__(self, condition: Callable[[], bool]) -> None:
        self._condition = condition

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._condition()


def run_trials(
    sweep: Sweep,
    storage: RunStorage,
    trial_store: TrialStore,
    child_runs: ChildRuns,
    report_trial: Callable[[TrialRecord], None],
    is_interrupted: Callable[[], bool],
) -> None:
    """Runs until all trials end, `sweep.seconds` elapse, or `is_interrupted` returns True."""
    from wayout.platform.tuning.trial import SweepTrial

    def get_resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
        try:
            spec = sweep.build_trial_specs(config["trial"]["point"])[0]
        except InputError:  # the trial fails with the same error and reports it
            spec = sweep.build_spec({})
        return tune.PlacementGroupFactory(sweep.get_resource_bundles(spec))

    callback = SweepCallback(sweep, storage, trial_store, child_runs, report_trial)
    trial_space, search_arguments = build_search(sweep, trial_store)
    filesystem, path = storage.get_arrow_filesystem()
    with _configure_tune(storage):
        tune.Tuner(
            tune.with_resources(SweepTrial, get_resources),
            param_space={"location": storage.location, "trial": trial_space},
            tune_config=tune.TuneConfig(
                scheduler=build_scheduler(sweep, trial_store, storage),
                max_concurrent_trials=sweep.settings.concurrency,
                reuse_actors=True,
                trial_name_creator=lambda trial: str(trial.config["trial"]["number"]),
                trial_dirname_creator=lambda trial: trial.trial_id,
                **search_arguments,
            ),
            run_config=tune.RunConfig(
                name=TUNE_DIRECTORY,
                storage_path=path,
                storage_filesystem=filesystem,
                callbacks=[callback],
                stop=ConditionStopper(lambda: is_interrupted() or callback.is_out_of_time()),
                failure_config=tune.FailureConfig(max_failures=MAX_TRIAL_RESTARTS),
                checkpoint_config=tune.CheckpointConfig(num_to_keep=4, checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()
    for number in child_runs.get_open_trial_numbers():
        if is_interrupted():
            child_runs.close_run(trial_store.entries[number])
        else:
            callback.end_trial(trial_store.entries[number], "out_of_time")
    for record in trial_store.entries.values():
        if record.status == "stopped_early":  # its actor's `cleanup` wrote another checkpoint
            callback.remove_checkpoints(record)
    callback.write_trial_store()


@contextmanager
def _configure_tune(storage: RunStorage) -> Iterator[None]:
    storage.remove(TUNE_DIRECTORY)
    try:
        with set_environment(TUNE_ENVIRONMENT), exclude_credentials_from_runtime_env():
            yield
    finally:
        storage.remove(TUNE_DIRECTORY)
