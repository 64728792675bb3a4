"""Trains each preset on several seeds, and writes the figures to docs/results.md."""

import argparse
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import extensions, navigation, rescue
from benchmarks.comparisons import compare_planners, compare_source
from benchmarks.fine_tuning import compare_fine_tuning
from benchmarks.runs import FIRE_SEEDS, SEEDS, train_run
from benchmarks.tables import format_range, write_row
from wayout.platform.storage.metrics_log import read_metrics_rows

type Run = dict[str, Any]
COMPARISONS = {
    "planners": compare_planners,
    "source-comparison": compare_source,
    "fine-tuning": compare_fine_tuning,
}
# These rows run with no other command: one is mostly start-up, and the other has a remote runner.
EXCLUSIVE_ROWS = ("maze", "evacuation")


@dataclass
class Metric:
    label: str
    read: Callable[[Run], float]
    format_spec: str


def make_evaluation_metric(key: str, label: str, format_spec: str) -> Metric:
    return Metric(label, lambda run: run["evaluation"][key], format_spec)


def make_episode_count_metric(label: str, max_mean_steps: float = math.inf) -> Metric:
    """Counts training episodes until an evaluation has 99% success within `max_mean_steps`."""

    def read(run: Run) -> float:
        reports = [row["metrics"] for row in read_metrics_rows(Path(run["run_dir"]))]
        episode_counts = [
            report["train/episodes"]
            for report in reports
            if report.get("eval/success_rate", 0) >= 0.99
            and report["eval/mean_steps"] <= max_mean_steps
        ]
        return min(episode_counts, default=math.inf)

    return Metric(f"episodes to {label}", read, ",.0f")


SECONDS = Metric("seconds", lambda run: run["wall_seconds"], ".0f")
ENV_STEPS = Metric("env steps", lambda run: run["env_steps"], ",.0f")
SUCCESS = make_evaluation_metric("success_rate", "success", ".1%")
SPL = make_evaluation_metric("spl", "SPL", ".3f")
SHORTEST = make_evaluation_metric("shortest_rate", "shortest routes", ".1%")
RETURN = make_evaluation_metric("mean_return", "return", ".1f")
MEAN_STEPS = make_evaluation_metric("mean_steps", "steps", ".1f")
HOUSE_ARGUMENTS = "ros/aws_small_house/map.yaml --exit 5.8,-5 task.cell_size=0.1 task.radius=0.15"

PRESET_METRICS = {
    "maze-paper": [RETURN, SECONDS],
    "maze": [RETURN, SECONDS],
    "evacuation": [SUCCESS, SPL, make_episode_count_metric("first 99%"), SECONDS],
    "evacuation-paper": [SUCCESS, SPL, ENV_STEPS, SECONDS],
    "cartpole": [RETURN, ENV_STEPS, SECONDS],
    "pendulum": [RETURN, ENV_STEPS, SECONDS],
    "fire-paper": [SHORTEST, make_evaluation_metric("mean_steps", "steps", ".2f"), SECONDS],
    "source-paper": [SUCCESS, MEAN_STEPS, make_episode_count_metric("20 steps", 20), SECONDS],
    "source": [SUCCESS, MEAN_STEPS, SECONDS],
}
# By name: the row's label, the arguments of `wayout train`, and the reported metrics.
ROWS: dict[str, tuple[str, str, list[Metric]]] = {
    **{preset: (f"`{preset}`", preset, metrics) for preset, metrics in PRESET_METRICS.items()},
    **{
        name: (
            f"`maze` on {name}",
            f"maze --map MAPS/movingai/{name}.map --exit 1,1",
            [SHORTEST, SECONDS],
        )
        for name in ("maze-32-32-2", "room-32-32-4", "room-64-64-8")
    },
    "house": (
        "`evacuation` on aws_small_house",
        f"evacuation --map MAPS/{HOUSE_ARGUMENTS}",
        [SUCCESS, SPL, SECONDS],
    ),
}


def write_results(label: str, metrics: list[Metric], runs: list[Run]) -> None:
    ranges = [
        f"{metric.label} {format_range([metric.read(run) for run in runs], metric.format_spec)}"
        for metric in metrics
    ]
    write_row("results.md", label, "; ".join(ranges))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    row_names = [*ROWS, *rescue.EXPERIMENTS, *extensions.TRAINING_SEEDS, *COMPARISONS]
    row_names.append("navigation")
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(row_names)}; by default all")
    parser.add_argument("--maps", type=Path, help="a directory with the public maps")
    parser.add_argument("--concurrency", type=int, default=2, help="commands to run in parallel")
    options = parser.parse_args()
    maps, names = options.maps and options.maps.absolute(), options.rows or row_names
    argument_lines = {name: row[1] for name, row in ROWS.items()}
    argument_lines |= {name: row[0] for name, row in rescue.EXPERIMENTS.items()}
    argument_lines["navigation"] = "MAPS"
    for name in [name for name in names if "MAPS" in argument_lines.get(name, "") and not maps]:
        print(f"{name}: skipped, since it needs MAPS=DIRECTORY")
        names.remove(name)
    with ThreadPoolExecutor(options.concurrency) as executor:
        pending = []
        for name in filter(ROWS.__contains__, names):
            label, argument_line, metrics = ROWS[name]
            arguments = [argument.replace("MAPS", str(maps)) for argument in argument_line.split()]
            if name in EXCLUSIVE_ROWS:
                wait([run for *_, runs in pending for run in runs])
                write_results(label, metrics, [train_run(name, seed, *arguments) for seed in SEEDS])
            else:
                seeds = FIRE_SEEDS if name == "fire-paper" else SEEDS
                runs = [executor.submit(train_run, name, seed, *arguments) for seed in seeds]
                pending.append((label, metrics, runs))
        rescue_futures = [
            rescue.submit_runs(name, executor, maps) for name in names if name in rescue.EXPERIMENTS
        ]
        extension_futures = {
            name: [
                executor.submit(train_run, name, seed, name)
                for seed in extensions.TRAINING_SEEDS[name]
            ]
            for name in filter(extensions.TRAINING_SEEDS.__contains__, names)
        }
        for label, metrics, runs in pending:
            write_results(label, metrics, [run.result() for run in runs])
        for runs in rescue_futures:
            rescue.write_results(runs)
        for name, runs in extension_futures.items():
            for run in runs:
                run.result()
            extensions.write_results(name, maps)
        for name in filter(COMPARISONS.__contains__, names):
            COMPARISONS[name](executor)
    if "navigation" in names:
        navigation.write_results(maps)


if __name__ == "__main__":
    main()
