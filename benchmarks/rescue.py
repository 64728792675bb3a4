"""Rescue missions compared with the `sweep` baseline at each smoke level, for docs/results.md."""

from concurrent.futures import Executor, Future
from pathlib import Path

import numpy as np

import wayout
from benchmarks.runs import FIRE_SEEDS, run_command, train_run
from benchmarks.tables import format_range, write_row
from wayout.envs.maps.floor_plan import EXIT
from wayout.envs.maps.shortest_paths import compute_exit_distances
from wayout.platform.config.loader import load_spec
from wayout.platform.config.validation import build_env

HOUSE_ARGUMENTS = "--map MAPS/ros/aws_small_house/map.yaml --exit 5.8,-5"
# By name: the training arguments, the seeds, and the evaluation smoke level by row label.
EXPERIMENTS = {
    "fire": (
        "",
        FIRE_SEEDS,
        {"Clear air": "none", "Light smoke": "light", "Heavy smoke": "heavy"},
    ),
    "fire-heavy": ("task.smoke=heavy", FIRE_SEEDS, {"Heavy smoke, trained in it": "heavy"}),
    "fire-house": (HOUSE_ARGUMENTS, FIRE_SEEDS[:1], {"aws_small_house, 1 seed": "none"}),
}
FORMAT_SPECS = (".1%", ".1%", ".1f", ".1f", ".0%", ".0f")


def compute_optimal_route_fraction(run: str) -> float:
    """Returns the fraction of reachable cells whose learned route is a safe shortest path."""
    policy, envs = wayout.load_policy(run), build_env(load_spec(Path(run, "spec.yaml")).task)
    shortest = compute_exit_distances(envs.inflated_plan, diagonal=False)

    def is_optimal(goal: tuple) -> bool:
        route = policy.get_route(goal)
        is_connected = (np.abs(np.diff(route, axis=0)).sum(1) == 1).all()
        kinds = envs.inflated_plan.cells[tuple(route.T)]
        is_valid = is_connected and tuple(route[-1]) == goal and kinds[0] == EXIT == kinds.max()
        return is_valid and len(route) - 1 == shortest[goal]

    return np.mean([is_optimal(tuple(goal)) for goal in np.argwhere(envs.is_reachable)])


def _measure_seed(name: str, seed: int, maps: Path | None) -> dict[str, tuple]:
    arguments, _, smoke_levels = EXPERIMENTS[name]
    run = train_run(
        name, seed, "fire", *(argument.replace("MAPS", str(maps)) for argument in arguments.split())
    )
    run_directory, metrics = run["run_dir"], {}
    optimal_fraction = compute_optimal_route_fraction(run_directory)
    for label, smoke in smoke_levels.items():
        policy_result, empty_result, sweep_result = (
            run_command("evaluate", *agent_arguments, f"task.smoke={smoke}")
            for agent_arguments in (
                [run_directory],
                [run_directory, "task.victim=none"],
                ["sweep", "--spec", f"{run_directory}/spec.yaml"],
            )
        )
        steps = [result["mean_steps"] or np.nan for result in (policy_result, sweep_result)]
        rates = policy_result["success_rate"], empty_result["false_report_rate"]
        metrics[label] = (*rates, *steps, optimal_fraction, run["wall_seconds"])
    return metrics


def submit_runs(name: str, executor: Executor, maps: Path | None) -> list[Future]:
    return [executor.submit(_measure_seed, name, seed, maps) for seed in EXPERIMENTS[name][1]]


def write_results(runs: list[Future]) -> None:
    for label in runs[0].result():
        columns = zip(*(run.result()[label] for run in runs), strict=True)
        write_row("results.md", label, *map(format_range, columns, FORMAT_SPECS, strict=True))
