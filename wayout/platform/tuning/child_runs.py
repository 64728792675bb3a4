"""The MLflow child run of each trial, nested under the sweep's run."""

from wayout.common.errors import InputError
from wayout.platform.config.loader import flatten_dict
from wayout.platform.storage.local import RunStorage
from wayout.platform.storage.metrics_log import METRICS_FILE, MetricsRow, read_metrics_rows
from wayout.platform.storage.run_metadata import ERROR_TAG, RunMetadata
from wayout.platform.tracking.provenance import get_plan_tags
from wayout.platform.tracking.store import LOCATION_TAG
from wayout.platform.tracking.tracker import Tracker
from wayout.platform.tuning.definition import Sweep
from wayout.platform.tuning.names import format_trial_name
from wayout.platform.tuning.trial_store import TrialRecord, get_trial_storage
from wayout.platform.tuning.verification import list_trial_artifacts

MLFLOW_STATUSES = {"running": "KILLED", "failed": "FAILED", "lost": "FAILED"}
EARLY_STOP_REASONS = {"stopped_early": "by the scheduler", "out_of_time": "by the time limit"}


class ChildRuns:
    def __init__(
        self, sweep: Sweep, storage: RunStorage, metadata: RunMetadata, tracker: Tracker
    ) -> None:
        self._sweep, self._storage = sweep, storage
        self._metadata, self._tracker = metadata, tracker
        self._artifacts = list_trial_artifacts(sweep)
        self._run_names: dict[int, str] = {}
        """The name of each open run, by trial number."""

    def get_uid(self, number: int) -> str:
        return f"{self._metadata.uid}-{number}"

    def open_run(self, record: TrialRecord) -> None:
        """Opens the trial's run, and sends the rows of its metrics log that MLflow lacks."""
        sweep, storage = self._sweep, get_trial_storage(self._storage, record.number)
        if record.number not in self._run_names:
            values = sweep.get_display_values(record.point)
            tags = self._metadata.tags | {LOCATION_TAG: storage.location}
            try:
                spec = sweep.build_spec(sweep.settings.get_values(record.point))
                params = flatten_dict(spec.to_params()) | values
                tags |= get_plan_tags(spec.task)
            except InputError:  # the trial fails with the same error and reports it
                params = values
            run_name = self._run_names[record.number] = format_trial_name(record.number, values)
            self._tracker.open_run(
                self.get_uid(record.number),
                run_name,
                params,
                tags,
                storage.path,
                self._artifacts,
                parent_uid=self._metadata.uid,
            )
        storage.pull(METRICS_FILE)
        self.log_metrics(record, read_metrics_rows(storage.path))

    def log_metrics(self, record: TrialRecord, rows: list[MetricsRow]) -> None:
        self._tracker.log_metrics(self.get_uid(record.number), rows)

    def close_run(self, record: TrialRecord) -> None:
        """Uploads the trial's artifacts, and ends its run with the status of `record`."""
        self.open_run(record)
        get_trial_storage(self._storage, record.number).pull(*self._artifacts)
        stop_reason = EARLY_STOP_REASONS.get(record.status, "")
        run_name = self._run_names.pop(record.number)
        tags = {
            "mlflow.runName": f"{run_name} (stopped early)" if stop_reason else run_name,
            "wayout.stopped_early": stop_reason,
            "wayout.node": record.node or "",
            ERROR_TAG: record.error or "",
        }
        status = MLFLOW_STATUSES.get(record.status, "FINISHED")
        self._tracker.close_run(self.get_uid(record.number), status, tags)

    def get_open_trial_numbers(self) -> list[int]:
        return list(self._run_names)
