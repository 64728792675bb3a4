"""Builds Tune's search algorithm and scheduler, with their state restored from the trial store."""

import itertools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining, TrialScheduler
from ray.tune.search import BasicVariantGenerator
from ray.tune.search.sample import Domain
from ray.tune.search.variant_generator import generate_variants

from wayout.platform.storage.local import RunStorage
from wayout.platform.storage.metrics_log import read_metrics_rows
from wayout.platform.tuning.definition import Sweep
from wayout.platform.tuning.history import (
    OBJECTIVE,
    OBJECTIVE_METRIC,
    SCORED_STEPS,
    get_evaluation_rows,
)
from wayout.platform.tuning.settings import Dimension, Point
from wayout.platform.tuning.trial_store import TrialStore, get_trial_storage

UNLIMITED_STEPS = 2**50  # ASHA's max_t: trials end by their own `stop` settings


def _build_domain(dimension: Dimension) -> Domain:
    low, high = dimension.bounds
    if dimension.listed_values:
        return tune.choice(range(high + 1))
    if dimension.integer:
        return tune.randint(low, high + 1)
    return tune.loguniform(low, high) if dimension.loguniform else tune.uniform(low, high)


def generate_points(sweep: Sweep) -> Iterator[Point]:
    """Yields the points of a grid or random search, which depend only on the spec's seed."""
    settings, rng = sweep.settings, np.random.default_rng(sweep.base.seed)
    space = {
        key: tune.grid_search(range(dimension.bounds[0], dimension.bounds[1] + 1))
        if settings.is_enumerated(dimension)
        else _build_domain(dimension)
        for key, dimension in settings.space.items()
    }
    while True:
        for _, point in generate_variants(space, random_state=rng):
            yield {key: np.asarray(value).item() for key, value in point.items()}


class _PopulationGenerator(BasicVariantGenerator):
    """A search that is finished only when all of its trials are.

    Once a search is finished, Tune ends the actor of a trial that pauses, and a new actor takes
    seconds to start.
    """

    def __init__(self) -> None:
        super().__init__()
        self._trials: list[Trial] = []

    def next_trial(self) -> Trial | None:
        if trial := super().next_trial():
            self._trials.append(trial)
        return trial

    def is_finished(self) -> bool:
        return super().is_finished() and all(trial.is_finished() for trial in self._trials)


def build_search(sweep: Sweep, trial_store: TrialStore) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the `trial` entry of Tune's `param_space`, and keyword arguments for `TuneConfig`."""
    numbers = trial_store.get_pending_trial_numbers(sweep)
    if sweep.settings.search == "optuna":
        from wayout.platform.tuning.optuna_search import NumberedOptunaSearch

        searcher = NumberedOptunaSearch(sweep, trial_store, numbers)
        return {}, {"search_alg": searcher, "num_samples": len(numbers)}
    points = dict(enumerate(itertools.islice(generate_points(sweep), max(numbers)), start=1))
    points |= {number: record.point for number, record in trial_store.entries.items()}
    search = {"search_alg": _PopulationGenerator()} if sweep.settings.scheduler == "pbt" else {}
    trials = [{"number": number, "point": points[number]} for number in numbers]
    return tune.grid_search(trials), search


def build_scheduler(
    sweep: Sweep, trial_store: TrialStore, storage: RunStorage
) -> TrialScheduler | None:
    if sweep.settings.scheduler == "none":
        return None
    if sweep.settings.scheduler == "pbt":
        return _build_pbt_scheduler(sweep)
    return _build_asha_scheduler(sweep, trial_store, storage)


def _build_asha_scheduler(
    sweep: Sweep, trial_store: TrialStore, storage: RunStorage
) -> ASHAScheduler:
    settings = sweep.settings
    grace_steps = settings.asha.grace_steps or 2 * sweep.base.evaluation.every_steps
    scheduler = ASHAScheduler(
        SCORED_STEPS,
        OBJECTIVE,
        "max",
        max(UNLIMITED_STEPS, grace_steps),
        grace_steps,
        settings.asha.reduction,
        stop_last_trials=False,  # or a resumed trial's late scores would enter the early rungs
    )
    # Replays the trials that ended before a resume, which restores each rung's cutoff.
    for record in trial_store.get_terminal_trials():
        trial = SimpleNamespace(trial_id=f"earlier-{record.number}")
        scheduler.on_trial_add(None, trial)
        rows = read_metrics_rows(get_trial_storage(storage, record.number).path)
        for row in get_evaluation_rows(sweep, rows):
            result = {SCORED_STEPS: row["step"], OBJECTIVE: row["metrics"][OBJECTIVE_METRIC]}
            scheduler.on_trial_result(None, trial, result)
    return scheduler


def _build_pbt_scheduler(sweep: Sweep) -> PopulationBasedTraining:
    space = sweep.settings.space

    def clip_to_bounds(config: dict[str, Any]) -> dict[str, Any]:
        point = config["trial"]["point"]
        for key, dimension in space.items():
            point[key] = np.clip(point[key], *dimension.bounds).item()
        return config

    mutations = {
        key: list(range(len(dimension.listed_values)))
        if dimension.listed_values
        else _build_domain(dimension)
        for key, dimension in space.items()
    }
    # Asynchronous, since synchronous PBT waits forever for a trial that has finished.
    return PopulationBasedTraining(
        SCORED_STEPS,
        OBJECTIVE,
        "max",
        sweep.settings.pbt.every_steps or sweep.base.evaluation.every_steps,
        hyperparam_mutations={"trial": {"point": mutations}},
        custom_explore_fn=clip_to_bounds,
        log_config=False,
    )
