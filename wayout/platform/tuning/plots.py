"""The learning curves and the hyperparameter importances of a sweep."""

from pathlib import Path

from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from wayout.envs.core.plotting import open_figure
from wayout.platform.plots.curves import configure_step_axes
from wayout.platform.storage.metrics_log import MetricsRow, group_by_metric
from wayout.platform.tuning.definition import Sweep
from wayout.platform.tuning.history import RETURN_METRIC, SCORE_METRIC, SUCCESS_METRIC
from wayout.platform.tuning.names import format_trial_name, format_value, shorten_keys
from wayout.platform.tuning.trial_store import TrialRecord

MAX_LABELED_TRIALS = 6
PANEL_COLUMNS = 3


def _has_success_rate(trials: list[TrialRecord]) -> bool:
    return any(trial.success_rate is not None for trial in trials)


def draw_trials(
    sweep: Sweep, ranked_trials: list[TrialRecord], metrics_logs: list[list[MetricsRow]], path: Path
) -> None:
    """Draws the evaluation curves of the ranked trials, from the metrics log of each."""
    metric = sweep.settings.metric
    panels = {
        SCORE_METRIC: f"{metric} of the best policy so far",
        RETURN_METRIC: "mean return, greedy",
    }
    if metric != "success_rate" and _has_success_rate(ranked_trials):
        panels = {SUCCESS_METRIC: "success_rate of the best policy so far"} | panels
    height = 3.4 + 0.2 * min(len(ranked_trials), MAX_LABELED_TRIALS)
    with open_figure(path, 4.5 * len(panels), height) as figure:
        for axes, (name, title) in zip(
            figure.subplots(1, len(panels)), panels.items(), strict=True
        ):
            for rank, (trial, rows) in enumerate(zip(ranked_trials, metrics_logs, strict=True)):
                steps, values = group_by_metric(rows).get(name, ([], []))
                is_labeled = rank < MAX_LABELED_TRIALS
                color = f"C{rank}" if is_labeled else "0.75"
                label = format_trial_name(trial.number, sweep.get_display_values(trial.point))[:130]
                style = {"label": label} if is_labeled else {}
                axes.plot(steps, values, color=color, zorder=2 + 1 / (1 + rank), **style)
                marker = "." if trial.status == "finished" else "x"
                axes.plot(steps[-1:], values[-1:], marker, color=color)
            configure_step_axes(axes, title)
        figure.legend(
            *axes.get_legend_handles_labels(),
            loc="outside lower left",
            title="Best first; x marks a trial that was stopped early",
            alignment="left",
        )


def draw_importance(
    sweep: Sweep, ranked_trials: list[TrialRecord], importances: dict[str, float], path: Path
) -> None:
    """Draws the fANOVA importance of each setting, and the trials' scores against its values."""
    space, metric = sweep.settings.space, sweep.settings.metric
    keys, names = sorted(space, key=lambda key: -importances.get(key, 0)), shorten_keys(space)
    column_count = min(len(keys) + 1, PANEL_COLUMNS)
    row_count = -(-(len(keys) + 1) // column_count)
    success_colors = ScalarMappable(Normalize(0, 1), "viridis_r")
    has_success_rate = _has_success_rate(ranked_trials)
    with open_figure(path, 3.3 * column_count + has_success_rate, 2.7 * row_count) as figure:
        axes = figure.add_subplot(row_count, column_count, 1)
        bars = axes.barh([names[key] for key in keys], [importances.get(key, 0) for key in keys])
        if importances:
            axes.bar_label(bars, fmt="{:.0%}", padding=2)
        title = (
            f"importance (fANOVA, {len(ranked_trials)} trials)"
            if importances
            else "no trial scored differently"
        )
        axes.set(title=title, xlim=(0, 1.15), xticks=[])
        axes.invert_yaxis()
        for index, key in enumerate(keys, start=2):
            axes, dimension = figure.add_subplot(row_count, column_count, index), space[key]
            for trial in ranked_trials:
                marker = "o" if trial.status == "finished" else "x"
                color = success_colors.cmap(trial.success_rate or 0.0) if has_success_rate else "C0"
                if trial.score is not None:
                    axes.plot(trial.point[key], trial.score, marker, color=color, alpha=0.8)
            axes.set(xlabel=names[key], ylabel=metric)
            if dimension.loguniform:
                axes.set(xscale="log", xlim=dimension.loguniform)
            if dimension.listed_values:
                ticks = range(len(dimension.listed_values))
                values = [
                    sweep.get_display_values(ranked_trials[0].point | {key: tick})[key]
                    for tick in ticks
                ]
                axes.set_xticks(ticks, [format_value(value)[:20] for value in values])
                axes.set_xlim(-0.5, len(ticks) - 0.5)
            axes.grid(True)
        if has_success_rate:
            figure.colorbar(
                success_colors, ax=figure.axes, label="success_rate", aspect=20 * row_count
            )
