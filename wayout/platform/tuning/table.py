"""A sweep's trials in the terminal: a live table, or a line per trial in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.live import Live
from rich.table import Table
from rich.text import Text

from wayout.algos.core.episode_metrics import MOTION_METRICS
from wayout.platform.training.progress import make_plain_console
from wayout.platform.tuning.definition import Sweep
from wayout.platform.tuning.names import format_trial_name, format_value, shorten_keys
from wayout.platform.tuning.trial_store import TrialRecord, TrialStore

MAX_TABLE_ROWS = 12
RATE_HEADINGS = {"success_rate": "success", "collision_rate": "collisions"}


def get_metric_columns(leaderboard: list[dict[str, Any]], metric: str) -> list[str]:
    """Returns the leaderboard's metrics that the task reports, other than the sweep's `metric`."""
    return [
        name
        for name in ("success_rate", *MOTION_METRICS)
        if name != metric and any(trial.get(name) is not None for trial in leaderboard)
    ]


def _format_rate(rate: float | None) -> str:
    """Never rounds to 0% or 100% from another value."""
    if rate is None:
        return ""
    if 0 < rate < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < rate < 1 else f"{rate:.1%}"


def format_outcome(record: TrialRecord, metric: str) -> str:
    """Returns a trial's error, or its metric and success rate, for a log line."""
    if record.error:
        return record.error
    outcome = f"no {metric}" if record.score is None else f"{metric} {format_value(record.score)}"
    if record.success_rate is None or metric == "success_rate":
        return outcome
    return f"{outcome}, success {_format_rate(record.success_rate)}"


def format_trial_rows(leaderboard: list[dict[str, Any]], metric: str) -> list[list[str]]:
    """Returns a header row, and a row per trial."""
    keys = shorten_keys(leaderboard[0]["params"] if leaderboard else ())
    rates = [name for name in get_metric_columns(leaderboard, metric) if name in RATE_HEADINGS]
    rate_headings = [RATE_HEADINGS[name] for name in rates]
    return [["trial", *keys.values(), metric, *rate_headings, "steps", "status"]] + [
        [
            str(trial["trial"]),
            *map(format_value, trial["params"].values()),
            "" if trial["score"] is None else f"{trial['score']:.4g}",
            *(_format_rate(trial.get(name)) for name in rates),
            f"{trial['env_steps']:,}",
            trial["status"].replace("_", " "),
        ]
        for trial in leaderboard
    ]


def build_trial_table(leaderboard: list[dict[str, Any]], metric: str, caption: str = "") -> Table:
    """Returns a table of the running trials, filled up to `MAX_TABLE_ROWS` with the best others."""
    running_first = sorted(leaderboard, key=lambda trial: trial["status"] != "running")
    visible_trials = sorted(running_first[:MAX_TABLE_ROWS], key=leaderboard.index)
    header, *rows = format_trial_rows(visible_trials, metric)
    if not caption and len(leaderboard) > MAX_TABLE_ROWS:
        caption = f"the best {MAX_TABLE_ROWS} of {len(leaderboard)} trials"
    table = Table(box=box.SIMPLE_HEAD, caption=Text(caption), show_edge=False, padding=(0, 0, 0, 1))
    for name in header:
        table.add_column(Text(name), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


@contextmanager
def show_sweep_progress(
    sweep: Sweep, trial_store: TrialStore, is_enabled: bool
) -> Iterator[Callable[[TrialRecord], None]]:
    """Shows the progress of a sweep. Yields a callback for each trial that ends."""
    console, metric = make_plain_console(), sweep.settings.metric

    def format_progress() -> str:
        terminal_count = len(trial_store.get_terminal_trials())
        return f"{terminal_count} of {sweep.settings.get_trial_count()} trials done"

    def report_trial(record: TrialRecord) -> None:
        if is_enabled and (record.error or not console.is_terminal):
            name = format_trial_name(record.number, sweep.get_display_values(record.point))
            outcome = format_outcome(record, metric)
            status = record.status.replace("_", " ")
            console.print(
                f"trial {name}: {status}, {outcome} ({format_progress()})", soft_wrap=True
            )

    def build_table() -> Table:
        return build_trial_table(trial_store.get_leaderboard(sweep), metric, format_progress())

    if is_enabled and console.is_terminal:
        with Live(
            console=console, get_renderable=build_table, transient=True, refresh_per_second=2
        ):
            yield report_trial
    else:
        yield report_trial
