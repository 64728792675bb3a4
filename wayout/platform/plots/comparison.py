"""The plots of `wayout compare`."""

from pathlib import Path
from typing import Any

import numpy as np

from wayout.envs.core.plot_context import EpisodeRecord
from wayout.envs.core.plotting import open_figure

MAX_LABEL_LENGTH = 40


def draw_intervals(rows: list[dict[str, Any]], titles: dict[str, str], path: Path) -> None:
    """Draws each agent's mean and confidence interval, with one panel per metric.

    Args:
        rows: One per agent, with the keys `agent`, and KEY, KEY_low and KEY_high for each metric.
        titles: The panel title of each metric key.
    """
    keys = [key for key in titles if any(row[key] is not None for row in rows)]
    with open_figure(path, 1.5 + 2.3 * len(keys), 1.2 + 0.35 * len(rows)) as figure:
        panels = figure.subplots(1, len(keys), sharey=True, squeeze=False)[0]
        for axes, key in zip(panels, keys, strict=True):
            for index, row in enumerate(rows):
                interval = np.array([row[f"{key}_low"], row[key], row[f"{key}_high"]], float)
                axes.plot(interval, [index] * 3, color=f"C{index}", marker="o", markevery=[1])
            axes.set(title=titles[key], xscale="log" if key == "ms_per_decision" else "linear")
            axes.grid(True, axis="x")
        panels[0].set_yticks(range(len(rows)), [row["agent"][-MAX_LABEL_LENGTH:] for row in rows])
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        figure.supxlabel("means, with 95% intervals", fontsize="medium")


def draw_sorted_steps(records_by_agent: dict[str, list[list[EpisodeRecord]]], path: Path) -> None:
    """Draws the sorted lengths of each agent's successful episodes, pooled over training seeds."""
    with open_figure(path, 6.5, 4) as figure:
        axes = figure.subplots()
        for records_by_seed in records_by_agent.values():
            records = [record for seed_records in records_by_seed for record in seed_records]
            defines_success = any("success" in record for record in records)
            lengths = sorted(r["length"] for r in records if r.get("success", not defines_success))
            axes.plot(100 * np.arange(1, len(lengths) + 1) / len(records), lengths)
        axes.set(xlim=(0, 100), xlabel="episodes, shortest first (%)", ylabel="steps")
        axes.set_title("Steps of each episode; a curve ends where failures begin")
        axes.legend(axes.lines, [name[-MAX_LABEL_LENGTH:] for name in records_by_agent])
        axes.grid(True)
