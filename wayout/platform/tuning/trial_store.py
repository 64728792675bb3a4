"""The stored state of each started trial. Only the sweep's driver writes it."""

from contextlib import suppress
from typing import Any, Literal, Self

from pydantic import Field

from wayout.algos.core.episode_metrics import MOTION_METRICS
from wayout.common.atomic import write_atomically
from wayout.common.config import Settings
from wayout.common.errors import InputError
from wayout.platform.evaluation.metrics import (
    Fitness,
    Metrics,
    compute_fitness,
    compute_ranks,
    get_metric,
    pool_evaluations,
)
from wayout.platform.storage.local import RunStorage
from wayout.platform.storage.policies import POLICY_DIRECTORY, read_validation
from wayout.platform.storage.run_metadata import read_json
from wayout.platform.tuning.definition import Sweep, read_stored_sweep
from wayout.platform.tuning.settings import Point

TRIAL_STORE_FILE, TRIALS_DIRECTORY = "trials.json", "trials"

# A `lost` trial failed because of its process, node or storage, and is retried on resume.
TrialStatus = Literal["running", "finished", "stopped_early", "out_of_time", "failed", "lost"]
TERMINAL_STATUSES = ("finished", "stopped_early", "failed")


class TrialRecord(Settings):
    number: int
    """Counted from 1."""
    point: Point
    status: TrialStatus = "running"
    score: float | None = None
    """The sweep's metric for the kept policies, over the episodes of all seeds."""
    seed_scores: list[float | None] = Field(default_factory=list)
    seed_evaluations: list[Metrics | None] = Field(default_factory=list)
    """The validation metrics of each seed's kept policy; None before its first evaluation."""
    best_env_steps: int = 0
    """The env step of the kept policy; the maximum over the seeds."""
    env_steps: int = 0
    seconds: float = 0.0
    """The training time, summed over the seeds. Unit: s."""
    node: str | None = None
    """The host name and IP address of the node that last ran the trial."""
    error: str | None = None

    @property
    def success_rate(self) -> float | None:
        pooled = pool_evaluations(self.seed_evaluations)
        return pooled["success_rate"] if pooled else None

    def get_motion_metrics(self) -> Metrics:
        pooled = pool_evaluations(self.seed_evaluations) or {}
        return {name: pooled[name] for name in MOTION_METRICS if name in pooled}

    def get_fitness(self, metric: str) -> Fitness:
        """Returns the worst fitness for a trial that raised an error or has no evaluation."""
        pooled = None if self.error else pool_evaluations(self.seed_evaluations)
        return compute_fitness(pooled, metric)


def summarize_evaluations(seed_evaluations: list[Metrics | None], metric: str) -> dict[str, Any]:
    """Returns the `TrialRecord` fields that derive from the kept policies' validation metrics."""
    pooled = pool_evaluations(seed_evaluations)
    return {
        "score": get_metric(pooled, metric) if pooled else None,
        "seed_scores": [
            get_metric(evaluation, metric) if evaluation else None
            for evaluation in seed_evaluations
        ],
        "seed_evaluations": seed_evaluations,
    }


class TrialStore(Settings):
    """The content of `trials.json`."""

    seconds: float = 0.0
    """The elapsed time of the sweep, summed over resumes. Unit: s."""
    entries: dict[int, TrialRecord] = Field(default_factory=dict)
    """The record of each started trial, by trial number."""

    @classmethod
    def read(cls, storage: RunStorage) -> Self:
        storage.pull(TRIAL_STORE_FILE)
        path = storage.path / TRIAL_STORE_FILE
        trial_store = cls.parse(read_json(path), str(path)) if path.exists() else cls()
        trial_store._restore_evaluations(storage)
        return trial_store

    def _restore_evaluations(self, storage: RunStorage) -> None:
        """Reads `seed_evaluations` from the policy files for entries stored without that key."""
        records = [
            record
            for record in self.entries.values()
            if record.seed_scores and not record.seed_evaluations
        ]
        if not records:
            return
        settings = read_stored_sweep(storage, {}).settings
        for record in records:
            trial_storage = get_trial_storage(storage, record.number)
            evaluations: list[Metrics | None] = [None] * settings.seeds
            for index, prefix in enumerate(get_seed_prefixes(settings.seeds)):
                trial_storage.pull(policy_directory := prefix + POLICY_DIRECTORY)
                with suppress(InputError):  # a trial with a corrupt policy file ranks last
                    evaluations[index] = read_validation(trial_storage.path / policy_directory)
            update = summarize_evaluations(evaluations, settings.metric)
            self.entries[record.number] = record.model_copy(update=update)

    def write(self, storage: RunStorage) -> None:
        write_atomically(storage.path / TRIAL_STORE_FILE, self.model_dump_json(indent=1))
        storage.push()

    def get_terminal_trials(self) -> list[TrialRecord]:
        return [record for record in self.entries.values() if record.status in TERMINAL_STATUSES]

    def get_pending_trial_numbers(self, sweep: Sweep) -> list[int]:
        """Returns the unfinished trials, then the unstarted ones; none after `sweep.seconds`."""
        if self.seconds >= (sweep.settings.seconds or float("inf")):
            return []
        unfinished_numbers = [
            number
            for number, record in self.entries.items()
            if record.status not in TERMINAL_STATUSES
        ]
        numbers = range(1, sweep.settings.get_trial_count() + 1)
        return unfinished_numbers + [number for number in numbers if number not in self.entries]

    def get_ranked_trials(self, sweep: Sweep) -> list[TrialRecord]:
        """Returns the records, best first. Ties go to the trial with fewer `best_env_steps`."""
        records = list(self.entries.values())
        ranks = compute_ranks([record.get_fitness(sweep.settings.metric) for record in records])
        sort_keys = {
            record.number: (bool(record.error), rank, record.best_env_steps, record.number)
            for record, rank in zip(records, ranks, strict=True)
        }
        return sorted(records, key=lambda record: sort_keys[record.number])

    def get_leaderboard(self, sweep: Sweep) -> list[dict[str, Any]]:
        return [
            {"trial": record.number, "params": sweep.get_display_values(record.point)}
            | record.model_dump(exclude={"number", "point", "seed_evaluations"})
            | {"success_rate": record.success_rate}
            | record.get_motion_metrics()
            for record in self.get_ranked_trials(sweep)
        ]


def get_trial_storage(storage: RunStorage, number: int) -> RunStorage:
    return storage.get_child(f"{TRIALS_DIRECTORY}/{number:03}")


def get_seed_prefixes(seed_count: int) -> list[str]:
    """Returns the path prefix of each seed's files within a trial's directory."""
    return [""] if seed_count == 1 else [f"repeat-{index + 1}/" for index in range(seed_count)]
