"""Trained policies compared with baselines and ablations, for docs/results.md."""

from concurrent.futures import Executor
from typing import Any

from benchmarks.runs import BUILD_DIRECTORY, SEEDS, run_command, train_run
from benchmarks.tables import write_comparison

PLANNERS = ("dijkstra", "astar", "replan", "potential-field")
SOURCE_BASELINES = ("bayes", "mcts-gp", "gradient")
# Each ablation has the best settings that `benchmarks.tuning` found for it.
ABLATIONS = {
    "no-sap": "algorithm.use_sap=false algorithm.gamma=0.4",
    "no-rap": "algorithm.use_rap=false algorithm.uct_weight=4",
    "depth-1": "algorithm.depth=1",
    "sap-alone": "algorithm.act_by_search=false algorithm.gamma=0.4",
}
DISTRIBUTION_SHIFTS = {
    "noise variance 5": "task.noise_variance=5",
    "exponential law": "task.signal_law=exponential task.signal_scale=2",
}
ABLATION_SEEDS = SEEDS[:3]


def _write_rows(comparison: dict[str, Any], prefix: str = "") -> None:
    write_comparison(
        comparison, prefix, "success_rate", "mean_steps", "spl", includes_time=not prefix
    )


def compare_planners(_: Executor) -> None:
    """Requires the runs of the `evacuation` row."""
    runs = [BUILD_DIRECTORY / "results" / f"evacuation-{seed}" for seed in SEEDS]
    _write_rows(run_command("compare", "evacuation", *runs, *PLANNERS))


def compare_source(executor: Executor) -> None:
    """Requires the runs of the `source` row."""
    runs = [BUILD_DIRECTORY / "results" / f"source-{seed}" for seed in SEEDS]
    fast_overrides = ("resources.runners=0", "evaluation.final_episodes=10")
    ablations = [
        executor.submit(
            train_run, name, seed, "source", f"name={name}", *fast_overrides, *overrides.split()
        )
        for name, overrides in ABLATIONS.items()
        for seed in ABLATION_SEEDS
    ]
    ablation_runs = [run.result()["run_dir"] for run in ablations]
    comparisons = [
        ("", executor.submit(run_command, "compare", "source", *runs, *SOURCE_BASELINES))
    ]
    comparisons.append(("", executor.submit(run_command, "compare", "source", *ablation_runs)))
    for label, overrides in DISTRIBUTION_SHIFTS.items():
        arguments = (
            "compare",
            "source",
            *runs[: len(ABLATION_SEEDS)],
            *SOURCE_BASELINES,
            *overrides.split(),
        )
        comparisons.append((f"{label}: ", executor.submit(run_command, *arguments)))
    for prefix, comparison in comparisons:
        _write_rows(comparison.result(), prefix)
