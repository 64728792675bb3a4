"""Optuna search, and fANOVA hyperparameter importances."""

import math
import warnings
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from ray.tune.search.optuna import OptunaSearch

from wayout.platform.evaluation.metrics import compute_ranks
from wayout.platform.tuning.definition import Sweep
from wayout.platform.tuning.history import OBJECTIVE
from wayout.platform.tuning.settings import Dimension
from wayout.platform.tuning.trial_store import TrialRecord, TrialStore

optuna.logging.set_verbosity(optuna.logging.ERROR)


def _build_distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.listed_values:
        return CategoricalDistribution(range(len(dimension.listed_values)))
    if dimension.integer:
        return IntDistribution(*dimension.integer)
    return FloatDistribution(*dimension.bounds, log=bool(dimension.loguniform))


def _build_distributions(sweep: Sweep) -> dict[str, BaseDistribution]:
    return {key: _build_distribution(dimension) for key, dimension in sweep.settings.space.items()}


class NumberedOptunaSearch(OptunaSearch):
    """Starts from the results in `trial_store`, and suggests its unfinished trials first."""

    def __init__(self, sweep: Sweep, trial_store: TrialStore, numbers: list[int]) -> None:
        unfinished_points = [
            trial_store.entries[number].point for number in numbers if number in trial_store.entries
        ]
        # With an unchanged seed, a resumed search would repeat its first trials.
        seed = (sweep.base.seed + 7919 * len(trial_store.entries)) % 2**32
        super().__init__(
            _build_distributions(sweep),
            OBJECTIVE,
            "max",
            points_to_evaluate=unfinished_points,
            seed=seed,
        )
        self._pending_numbers = list(numbers)
        for record in trial_store.get_terminal_trials():
            # TPE ignores trials in the FAIL state, so a failed trial has the worst objective.
            objective = record.get_fitness(sweep.settings.metric).to_objective()
            self.add_evaluated_point(record.point, objective)

    def set_search_properties(self, *_: Any, **__: Any) -> bool:
        return True

    def suggest(self, trial_id: str) -> dict[str, Any]:
        return {
            "trial": {"number": self._pending_numbers.pop(0), "point": super().suggest(trial_id)}
        }

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """Does nothing: the scheduler stops trials, so Optuna needs no intermediate results."""

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        """A lost trial is no evidence about its settings. Tune flattens the keys of `result`."""
        is_lost = result is not None and result.get("record/status") == "lost"
        super().on_trial_complete(trial_id, None if is_lost else result, error or is_lost)


def compute_importance_targets(sweep: Sweep, records: list[TrialRecord]) -> list[float]:
    """Returns the metric's values if they alone order `records`, and otherwise negated ranks."""
    fitnesses = [record.get_fitness(sweep.settings.metric) for record in records]
    ranks, values = compute_ranks(fitnesses), [fitness.value for fitness in fitnesses]
    ranks_by_value = compute_ranks([fitness._replace(reliability=0.0) for fitness in fitnesses])
    if ranks == ranks_by_value and all(map(math.isfinite, values)):
        return values
    return [-float(rank) for rank in ranks]


def compute_importances(sweep: Sweep, records: list[TrialRecord]) -> dict[str, float]:
    """Returns a fraction per key, summing to 1. It is empty if all trials have the same rank."""
    targets = compute_importance_targets(sweep, records)
    if len(set(targets)) < 2:
        return {}
    study, space = optuna.create_study(direction="maximize"), _build_distributions(sweep)
    for record, target in zip(records, targets, strict=True):
        study.add_trial(
            optuna.trial.create_trial(params=record.point, distributions=space, value=target)
        )
    with warnings.catch_warnings(action="ignore"):
        # Optuna's default method needs dozens of trials to separate the importances.
        fanova = optuna.importance.FanovaImportanceEvaluator(seed=0)
        return optuna.importance.get_param_importances(study, evaluator=fanova)
