"""The presets that extend the papers, compared with their baselines, for docs/results.md."""

from pathlib import Path
from typing import Any

from benchmarks.runs import BUILD_DIRECTORY, SEEDS, run_command
from benchmarks.tables import format_range, write_comparison, write_row
from wayout.platform.storage.local import RunStorage
from wayout.platform.storage.run_metadata import read_run_metadata

# `plume-large` has one seed, because it trains for about an hour.
TRAINING_SEEDS = {
    "any-building": SEEDS[:3],
    "evacuation-spreading": SEEDS[:3],
    "plume": SEEDS[:3],
    "plume-large": SEEDS[:1],
}
HOUSE_MAP = "ros/aws_small_house/map.yaml"
# By row label: the arguments that select the plans, and the episode count.
BUILDINGS = {
    "generated rooms": ("task.generators=[rooms]", 1000),
    "generated mazes": ("task.generators=[maze]", 1000),
    "generated clutter": ("task.generators=[clutter]", 1000),
    "room-32-32-4": ("--map MAPS/movingai/room-32-32-4.map", 1000),
    "room-64-64-8": ("--map MAPS/movingai/room-64-64-8.map", 1000),
    "maze-32-32-2": ("--map MAPS/movingai/maze-32-32-2.map", 1000),
    "arena": ("--map MAPS/movingai/arena.map", 1000),
    "den312d": ("--map MAPS/movingai/den312d.map", 500),
    "aws_small_house": (f"--map MAPS/{HOUSE_MAP}", 500),
    "aws_hospital": ("--map MAPS/ros/aws_hospital/hospital.yaml", 100),
}


def write_results(preset: str, maps: Path | None) -> None:
    """Writes the rows of `preset`, whose runs must already be trained."""
    runs = [BUILD_DIRECTORY / "results" / f"{preset}-{seed}" for seed in TRAINING_SEEDS[preset]]
    results: list[Any] = [read_run_metadata(RunStorage(run)).result for run in runs]
    minutes = format_range([result["train_seconds"] / 60 for result in results], ".1f")
    steps = f"{results[0]['env_steps']:,}"
    write_row("results.md", f"`{preset}`", str(len(runs)), steps, minutes)
    if preset == "any-building":
        _write_building_rows(runs, maps)
    elif preset == "evacuation-spreading":
        comparison = run_command(
            "compare", preset, *runs, "astar", "replan", "bayes", "clairvoyant"
        )
        write_comparison(comparison, "fire: ", "success_rate", "avoidable_rate", "mean_steps")
        if maps:
            exits = ("--exit", "5.8,-5", "--exit", "-9,2")
            house_arguments = ("--map", maps / HOUSE_MAP, *exits, "--episodes", 500)
            comparison = run_command(
                "compare", preset, *runs, "replan", "bayes", "clairvoyant", *house_arguments
            )
            write_comparison(comparison, "house: ", "success_rate", "avoidable_rate", "mean_steps")
    else:
        comparison = run_command("compare", preset, *runs, "infotaxis", "--episodes", 50_000)
        for row in comparison["agents"]:
            steps = "{mean_steps:.2f} ({mean_steps_low:.2f} to {mean_steps_high:.2f})".format(**row)
            failures = f"{(1 - row['success_rate']) * comparison['episodes']:.0f}"
            label = f"{preset}: {'DS-MCTS' if row['agent'] == preset else row['agent']}"
            write_row("results.md", label, steps, failures, f"{row['ms_per_decision']:.2f}")


def _write_building_rows(runs: list[Path], maps: Path | None) -> None:
    for label, (argument_line, episodes) in BUILDINGS.items():
        if maps or "MAPS" not in argument_line:
            arguments = [argument.replace("MAPS", str(maps)) for argument in argument_line.split()]
            agents = (*runs, "replan", "wary-replan")
            comparison = run_command(
                "compare", "any-building", *agents, *arguments, "--episodes", episodes
            )
            policy_row, replan_row, wary_row = comparison["agents"]
            spl = "{spl:.3f} ({spl_low:.3f} to {spl_high:.3f})".format(**policy_row)
            baseline_spls = replan_row["spl"], wary_row["spl"]
            ratio = policy_row["spl"] / max(baseline_spls)
            cells = (f"{policy_row['success_rate']:.1%}", spl, *map("{:.3f}".format, baseline_spls))
            write_row("results.md", label, f"{episodes:,}", *cells, f"{ratio:.3f}")
