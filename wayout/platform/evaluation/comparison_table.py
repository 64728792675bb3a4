"""The results of a comparison: one row per agent, and the files that show them."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wayout.algos.core.agent import Agent
from wayout.algos.core.episode_metrics import BARN_SCORE, INFO_METRIC_PREFIX, MOTION_KEYS
from wayout.common.atomic import write_atomically
from wayout.envs.core.plot_context import EpisodeRecord
from wayout.platform.evaluation.report import PLOT_DIRECTORY
from wayout.platform.storage.tables import format_markdown_table, write_csv

if TYPE_CHECKING:
    from wayout.platform.evaluation.confidence_intervals import Interval

TABLE_FILE, SUMMARY_FILE, EPISODES_FILE = "comparison.md", "comparison.csv", "episodes.csv"
# By metric: the column's heading and number format.
COLUMNS = {
    "success_rate": ("success", ".1%"),
    "collision_rate": ("collisions", ".1%"),
    BARN_SCORE: ("BARN score", ".3f"),
    "mean_seconds": ("time of successes (s)", ".2f"),
    "min_clearance": ("min. clearance (m)", ".3f"),
    "mean_angular_acceleration": ("angular accel. (rad/s2)", ".2f"),
    "false_report_rate": ("false reports", ".1%"),
    "avoidable_rate": ("avoidable failures", ".1%"),
    "mean_steps": ("steps of successes", ".2f"),
    "spl": ("SPL", ".3f"),
    "mean_return": ("return", ".1f"),
    "ms_per_decision": ("ms per decision", ".3f"),
}
# With the motion metrics, these are only in the JSON, the CSV file and MLflow, so the table fits.
SECONDARY_METRICS = ("mean_steps", "spl", "mean_return")
MAX_BARN_SCORE = 0.5

type Row = dict[str, Any]
"""`agent`, `seeds`, `knows`, and KEY, KEY_low and KEY_high for each metric."""


@dataclass
class AgentGroup:
    """One agent, or the policies that one spec gave with different training seeds."""

    name: str
    is_oracle: bool = False
    agents: dict[str, Agent] = field(default_factory=dict)
    records: list[list[EpisodeRecord]] = field(default_factory=list)
    """[agent, episode]."""
    decision_milliseconds: list[float] = field(default_factory=list)

    @property
    def first_agent(self) -> Agent:
        return next(iter(self.agents.values()))

    def get_values(self, key: str, default: float = 0.0) -> np.ndarray | None:
        """Returns `key` as [agent, episode], or None if no record has it."""
        if not any(key in record for records in self.records for record in records):
            return None
        return np.array([[item.get(key, default) for item in records] for records in self.records])


def summarize_groups(groups: list[AgentGroup]) -> list[Row]:
    oracle_success = next((item.get_values("success") for item in groups if item.is_oracle), None)
    keys = {key for group in groups for records in group.records for key in set().union(*records)}
    info_keys = sorted(key for key in keys if key.startswith(INFO_METRIC_PREFIX))
    return [_summarize_group(group, oracle_success, info_keys) for group in groups]


def _summarize_group(
    group: AgentGroup, oracle_success: np.ndarray | None, info_keys: list[str]
) -> Row:
    """A failure is avoidable in an episode where the oracle succeeds."""
    from wayout.platform.evaluation.confidence_intervals import (
        compute_mean_interval,
        compute_rate_interval,
    )

    success, false_reports, spl, lengths, returns = map(
        group.get_values, ("success", "false_report", "spl", "length", "return")
    )
    assert lengths is not None and returns is not None
    avoidable = None
    if success is not None and oracle_success is not None and oracle_success.any():
        avoidable = compute_rate_interval(1 - success[:, oracle_success[0] > 0])
    mean_steps = None if success is None else compute_mean_interval(lengths, success > 0)
    mean_spl = None if spl is None else compute_mean_interval(spl)
    milliseconds = compute_mean_interval(np.array([group.decision_milliseconds]))
    false_report_rate = None if false_reports is None else compute_rate_interval(false_reports)
    intervals = {
        "success_rate": None if success is None else compute_rate_interval(success),
        "false_report_rate": false_report_rate,
        "avoidable_rate": avoidable,
        "mean_steps": mean_steps and mean_steps.clip(1.0),
        "spl": mean_spl and mean_spl.clip(0.0, 1.0),
        "mean_return": compute_mean_interval(returns),
        "ms_per_decision": milliseconds and milliseconds.to_log_scale(),
    }
    intervals |= _compute_motion_intervals(group)
    for key in info_keys:
        values = group.get_values(key, math.nan)
        intervals[key] = (
            None if values is None else compute_mean_interval(values, np.isfinite(values))
        )
    row: Row = {"agent": group.name, "seeds": len(group.agents)}
    row["knows"] = group.first_agent.inputs_description
    for key, interval in intervals.items():
        numbers = [None if math.isnan(x) else float(x) for x in interval or [math.nan] * 3]
        row |= dict(zip((key, f"{key}_low", f"{key}_high"), numbers, strict=True))
    return row


def _compute_motion_intervals(group: AgentGroup) -> dict[str, Interval | None]:
    """Returns no key for a task without these metrics."""
    from wayout.platform.evaluation.confidence_intervals import (
        compute_mean_interval,
        compute_rate_interval,
    )

    def compute_interval(key: str, mask: np.ndarray | None = None) -> Interval | None:
        interval = compute_mean_interval(cast(np.ndarray, group.get_values(key)), mask)
        return interval and interval.clip(0.0, MAX_BARN_SCORE if key == BARN_SCORE else math.inf)

    collided, success = map(group.get_values, ("collided", "success"))
    if collided is None or success is None:
        return {}
    keys = ("min_clearance", "mean_angular_acceleration", BARN_SCORE)
    return {
        "collision_rate": compute_rate_interval(collided),
        "mean_seconds": compute_interval("seconds", success > 0),
    } | {key: compute_interval(key) for key in keys if key in group.records[0][0]}


def _get_columns(rows: list[Row]) -> dict[str, tuple[str, str]]:
    """Returns the heading and number format of each metric that any row has a value for."""
    info_keys = (
        key for key in rows[0] if key.startswith(INFO_METRIC_PREFIX) and f"{key}_low" in rows[0]
    )
    columns = COLUMNS | {key: (key, ".4g") for key in info_keys}
    return {
        key: item for key, item in columns.items() if any(row.get(key) is not None for row in rows)
    }


def _get_displayed_columns(rows: list[Row]) -> dict[str, tuple[str, str]]:
    hidden_keys = SECONDARY_METRICS if "collision_rate" in rows[0] else ()
    return {key: item for key, item in _get_columns(rows).items() if key not in hidden_keys}


def get_agent_metrics(rows: list[Row]) -> dict[str, float]:
    """Returns MLflow metrics. A key ends in the agent's slug or, if that is shared, its name."""
    slugs = {row["agent"]: "".join(c if c.isalnum() else "-" for c in row["agent"]) for row in rows}
    slug_counts = Counter(slugs.values())
    labels = {name: slug if slug_counts[slug] == 1 else name for name, slug in slugs.items()}
    return {
        f"{key}/{labels[row['agent']]}": row[key] for row in rows for key in _get_columns([row])
    }


def format_comparison_rows(rows: list[Row]) -> list[list[str]]:
    """Returns the table's cells, with the headings first."""
    columns = _get_displayed_columns(rows)

    def format_cell(row: Row, key: str, style: str) -> str:
        if row[f"{key}_low"] is None:
            return "" if row[key] is None else format(row[key], style)
        return f"{row[key]:{style}} ({row[f'{key}_low']:{style}} to {row[f'{key}_high']:{style}})"

    return [["agent", *(heading for heading, _ in columns.values()), "knows"]] + [
        [
            row["agent"] + (f", {row['seeds']} seeds" if row["seeds"] > 1 else ""),
            *(format_cell(row, key, style) for key, (_, style) in columns.items()),
            row["knows"],
        ]
        for row in rows
    ]


def write_comparison(groups: list[AgentGroup], rows: list[Row], directory: Path) -> None:
    """Writes the table, the CSV files and the plots."""
    from wayout.platform.plots.comparison import draw_intervals, draw_sorted_steps

    table = format_markdown_table(format_comparison_rows(rows))
    write_atomically(directory / TABLE_FILE, table + "\n")
    write_csv(directory / SUMMARY_FILE, [rows[0].keys(), *(row.values() for row in rows)])
    keys: tuple[str, ...] = ("success", "length", "return", "spl")
    keys += tuple(key for key in (*MOTION_KEYS, BARN_SCORE) if key in groups[0].records[0][0])
    episode_rows = [
        (name, episode_index, *map(record.get, keys))
        for group in groups
        for name, records in zip(group.agents, group.records, strict=True)
        for episode_index, record in enumerate(records)
    ]
    write_csv(directory / EPISODES_FILE, [("agent", "episode", *keys), *episode_rows])
    columns = _get_displayed_columns(rows)
    headings = {key: columns[key][0] for key in COLUMNS if key in columns and key != "mean_return"}
    if rows[0]["success_rate"] is None:
        headings["mean_return"] = "return"
    draw_intervals(rows, headings, directory / PLOT_DIRECTORY / "intervals.png")
    records_by_agent = {group.name: group.records for group in groups}
    draw_sorted_steps(records_by_agent, directory / PLOT_DIRECTORY / "sorted_steps.png")
