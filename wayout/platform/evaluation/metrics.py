"""Ranking of evaluations by their metrics."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypeGuard

from wayout.algos.core.episode_metrics import INFO_METRIC_PREFIX, MOTION_METRICS
from wayout.platform.config.metric_names import DIRECTIONS, HIGHER

SPL_WEIGHT = 0.2
# A success rate of at least this fraction of another is comparable with it. No failure in 100
# episodes, the default evaluation, is consistent with a failure rate of 3% (the rule of three).
COMPARABLE_SUCCESS_RATIO = 0.97
RELIABILITY_TOLERANCE = -math.log(COMPARABLE_SUCCESS_RATIO) + 1e-9
# Offsets that separate the three ranges of `Fitness.reliability`; |asinh| of a float is below 711.
ZERO_SUCCESS_OFFSET, UNDEFINED_SUCCESS_OFFSET, UNEVALUATED_OFFSET = -100.0, -1000.0, -2000.0
ASINH_RANGE = 1500.0
SUCCESS_METRICS = ("success_rate", "spl", "shortest_rate")
FAILURE_METRICS = ("death_rate", "collision_rate", "timeout_rate", "false_report_rate")
# These are means over successful episodes only.
DURATION_METRICS = ("mean_steps", "mean_seconds")

type Metrics = dict[str, Any]
"""One evaluation's metrics by name. A metric that is not defined is None or absent."""


def get_metric(scores: Metrics, name: str) -> float | None:
    """Returns a metric. `score` is 0.8 x success rate + 0.2 x SPL, or without SPL the return."""
    if name != "score":
        return scores.get(name)
    if scores["spl"] is None:
        return scores["mean_return"]
    return (1 - SPL_WEIGHT) * scores["success_rate"] + SPL_WEIGHT * scores["spl"]


def get_direction(metric: str) -> int:
    """Returns `HIGHER` or `LOWER`, whichever is better. For an `info/KEY` it is `HIGHER`."""
    return HIGHER if metric.startswith(INFO_METRIC_PREFIX) else DIRECTIONS[metric]


def is_success_weighted(scores: Metrics, metric: str) -> bool:
    """Whether a failed episode counts as 0 in `metric`, so that failing cannot improve it."""
    return metric in SUCCESS_METRICS or (metric == "score" and scores["spl"] is not None)


class Fitness(NamedTuple):
    """An evaluation under one metric. Higher is better in both fields, and neither is NaN."""

    reliability: float
    """Decides between evaluations that differ in it by more than `RELIABILITY_TOLERANCE`."""
    value: float
    """The metric, negated if lower is better; -inf if it is undefined."""

    def to_objective(self) -> float:
        """One finite number for optimizers: a fixed band of `reliability`, and `value` in it."""
        band_index = math.floor(-self.reliability / RELIABILITY_TOLERANCE)
        fraction = 0.5 + math.asinh(self.value) / ASINH_RANGE if self.value > -math.inf else 0.0
        return fraction - band_index


WORST_FITNESS = Fitness(UNEVALUATED_OFFSET, -math.inf)


def compute_fitness(scores: Metrics | None, metric: str) -> Fitness:
    if scores is None:
        return WORST_FITNESS
    value = get_metric(scores, metric)
    return Fitness(
        0.0 if is_success_weighted(scores, metric) else _compute_reliability(scores),
        get_direction(metric) * value if _is_finite(value) else -math.inf,
    )


def _compute_reliability(scores: Metrics) -> float:
    """Logarithmic in the success rate, so that the tolerance is a ratio."""
    if scores["success_rate"]:
        return math.log(scores["success_rate"])
    if scores["success_rate"] == 0:  # terminating in failure must not beat timing out
        return ZERO_SUCCESS_OFFSET + scores["timeout_rate"]
    # Below every defined success rate, because some envs set `is_success` only on a success.
    if _is_finite(scores["mean_return"]):
        return UNDEFINED_SUCCESS_OFFSET + math.asinh(scores["mean_return"])
    return UNEVALUATED_OFFSET


def _is_finite(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def compute_ranks(fitnesses: Sequence[Fitness]) -> list[int]:
    """The rank of each item, from 0 for the best. Equal items have equal ranks.

    The most reliable item and those comparable with it come first, in order of `value`. The
    remaining items follow by the same rule.
    """
    sort_keys, group_reliability = {}, math.inf
    for fitness in sorted(set(fitnesses), reverse=True):
        if group_reliability - fitness.reliability > RELIABILITY_TOLERANCE:
            group_reliability = fitness.reliability
        sort_keys[fitness] = (group_reliability, fitness.value, fitness.reliability)
    best_first = sorted(sort_keys, key=sort_keys.__getitem__, reverse=True)
    ranks = {fitness: index for index, fitness in enumerate(best_first)}
    return [ranks[fitness] for fitness in fitnesses]


def pool_evaluations(evaluations: Sequence[Metrics | None]) -> Metrics | None:
    """The metrics of all episodes of equally long evaluations; None if any one is missing."""
    present = [scores for scores in evaluations if scores is not None]
    if not present or len(present) < len(evaluations):
        return None
    absent_names = set(MOTION_METRICS).difference(*present)
    pooled: Metrics = dict.fromkeys(DIRECTIONS.keys() - {"score"} - absent_names)
    for name in pooled:
        values = [scores.get(name) or 0.0 for scores in present]
        if all(map(math.isfinite, values)) and any(item.get(name) is not None for item in present):
            success_rates = [item["success_rate"] or 0.0 for item in present]
            weights = success_rates if name in DURATION_METRICS else None
            pooled[name] = fmean(values, weights) if len(values) > 1 else values[0]
    for name in {name for name in set().union(*present) if name.startswith(INFO_METRIC_PREFIX)}:
        reported = [value for scores in present if _is_finite(value := scores.get(name))]
        pooled[name] = fmean(reported) if reported else None
    return pooled


def meets_quality(scores: Metrics, quality: dict[str, float] | None) -> bool:
    """Whether `scores` reach every level of `quality`, other than by failing."""
    if not quality or not all(
        (value := get_metric(scores, name)) is not None
        and get_direction(name) * (value - level) >= 0
        for name, level in quality.items()
    ):
        return False
    if any(is_success_weighted(scores, name) for name in quality):
        return True
    if scores["success_rate"] is None:  # only a level on the return excludes a failing policy
        return any(get_direction(name) == HIGHER for name in quality)
    allowed_failure_rate = sum(quality.get(name, 0.0) for name in FAILURE_METRICS)
    required_success_rate = COMPARABLE_SUCCESS_RATIO * (1 - allowed_failure_rate)
    return scores["success_rate"] > 0 and scores["success_rate"] >= required_success_rate


def get_ranking_key(scores: Metrics, quality: dict[str, float] | None) -> tuple[bool, float, float]:
    """A sort key for the evaluations of one run; the policy with the highest is kept."""
    objective = compute_fitness(scores, "score").to_objective()
    return meets_quality(scores, quality), objective, scores["mean_return"]
