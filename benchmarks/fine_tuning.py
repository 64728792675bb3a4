"""Env steps to 95% success on a changed plan, with and without `--init-from`."""

import math
from concurrent.futures import Executor
from statistics import median
from typing import Any

from benchmarks.runs import SEEDS, train_run
from benchmarks.tables import PROJECT_ROOT, format_range, write_row

type Run = dict[str, Any]
CHANGED_SPEC = PROJECT_ROOT / "examples" / "fine_tuning" / "renovated.yaml"
# A fifth of the preset's training, with its learning rate schedule shortened to match.
SOURCE_OVERRIDES = [
    "stop.steps=204800",
    "algorithm.lr_decay_steps=204800",
    "evaluation.episodes=300",
    "evaluation.final_episodes=10",
    "resources.runners=0",
]


def format_cells(runs: list[Run]) -> list[str]:
    """Returns the median and range of the env steps, and the range of the test success rate."""
    steps = [run["env_steps"] if run["stopped_by"] == "quality" else math.inf for run in runs]
    success_rates = [run["evaluation"]["success_rate"] for run in runs]
    return [
        f"{median(steps):,.0f}",
        format_range(steps, ",.0f"),
        format_range(success_rates, ".1%"),
    ]


def compare_fine_tuning(executor: Executor) -> None:
    """All seeds fine-tune the same source policy."""
    source = train_run("fine-tuning-source", SEEDS[0], "evacuation", *SOURCE_OVERRIDES)
    for label, name, options in (
        ("From random weights", "fine-tuning-scratch", []),
        ("With `--init-from`", "fine-tuning", ["--init-from", source["run_dir"]]),
    ):
        futures = [executor.submit(train_run, name, seed, CHANGED_SPEC, *options) for seed in SEEDS]
        write_row("results.md", label, *format_cells([future.result() for future in futures]))
