"""The metrics of a trial's kept policy at each evaluation, as stored in its metrics log."""

from wayout.platform.config.metric_names import DIRECTIONS
from wayout.platform.evaluation.metrics import Metrics, compute_fitness, get_metric, get_ranking_key
from wayout.platform.storage.metrics_log import MetricsRow, prefix_metrics
from wayout.platform.tuning.definition import Sweep

SCORE_METRIC, SUCCESS_METRIC = "sweep/score", "sweep/success_rate"
OBJECTIVE_METRIC = "sweep/objective"
RETURN_METRIC = "eval/mean_return"
# Keys of a trial's results: `Fitness.to_objective()`, and the step of its last evaluation.
# The objective is finite: ASHA never stops, and PBT never replaces, a trial that reports NaN.
OBJECTIVE, SCORED_STEPS = "objective", "scored_steps"


def build_sweep_metrics(kept_metrics: Metrics, metric: str) -> dict[str, float]:
    """Returns the `sweep/` metrics that a trial logs with each evaluation."""
    values = {
        "score": get_metric(kept_metrics, metric),
        "success_rate": kept_metrics["success_rate"],
        "objective": compute_fitness(kept_metrics, metric).to_objective(),
    }
    return prefix_metrics("sweep", values)


def get_evaluation_rows(sweep: Sweep, rows: list[MetricsRow]) -> list[MetricsRow]:
    """Returns the rows that hold an evaluation, each with its `sweep/` metrics.

    For a row stored without `sweep/objective`, they are derived from the `eval/` metrics so far.
    Those are means over the seeds, so with several seeds the derived values are approximate.
    """
    quality, keeps_last = sweep.base.stop.quality, sweep.base.evaluation.keep == "last"
    metric_names = {*DIRECTIONS, sweep.settings.metric, *(quality or ())}  # includes `info/KEY`
    evaluation_rows, kept_metrics = [], None
    for row in rows:
        metrics = row["metrics"]
        if RETURN_METRIC not in metrics:
            continue
        evaluation = {name: metrics.get(f"eval/{name}") for name in metric_names}
        if (
            kept_metrics is None
            or keeps_last
            or get_ranking_key(evaluation, quality) >= get_ranking_key(kept_metrics, quality)
        ):
            kept_metrics = evaluation
        if OBJECTIVE_METRIC not in metrics:
            metrics = build_sweep_metrics(kept_metrics, sweep.settings.metric) | metrics
        evaluation_rows.append(row | {"metrics": metrics})
    return evaluation_rows
