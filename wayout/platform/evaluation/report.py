"""The evaluation report of an agent: its metrics on test episodes, and its plots."""

import math
from pathlib import Path

import numpy as np

from wayout.algos.core.agent import Agent
from wayout.algos.core.episode_metrics import VALIDATION_SEEDS
from wayout.common.atomic import write_atomically
from wayout.common.strict_json import format_json
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.core.plot_context import EpisodeRecord, PlotContext, load_episode_plots
from wayout.platform.config.plan_checks import compute_plan_metrics
from wayout.platform.config.spec import Spec
from wayout.platform.config.stopping import get_evaluation_budget
from wayout.platform.evaluation.evaluator import (
    Evaluator,
    compute_metrics,
    make_episode_seeds,
    make_test_seeds,
)
from wayout.platform.evaluation.metrics import Metrics
from wayout.platform.storage.metrics_log import read_metrics_rows
from wayout.platform.storage.policies import POLICY_DIRECTORY, POLICY_FILE, read_policy

EVALUATION_FILE, PLOT_DIRECTORY = "evaluation.json", "pictures"


def evaluate_and_plot(spec: Spec, directory: Path, time_budget: float | None = None) -> Metrics:
    """Writes the report of the policy in a run's `directory`, and returns its metrics."""
    from wayout.algos.nn.networks import use_torch_threads
    from wayout.platform.plots.curves import draw_curves

    policy = read_policy(directory / POLICY_DIRECTORY / POLICY_FILE, spec.get_user_modules())
    evaluator = Evaluator(spec.task, spec.evaluation.final_episodes)
    seeds = make_test_seeds(spec.task, 0, spec.evaluation.final_episodes)
    with use_torch_threads():
        records = evaluator.run_episodes(policy, seeds, time_budget=time_budget)
        metrics = write_report(spec, policy, seeds[: len(records)], records, directory)
    evaluator.envs.close()
    draw_curves(read_metrics_rows(directory), directory / PLOT_DIRECTORY)
    return metrics


def draw_validation_routes(spec: Spec, directory: Path) -> None:
    """Plots a trial's policy on validation episodes: test episodes are for the best trial only."""
    from wayout.platform.plots import episodes

    assert isinstance(spec.task, PlanSettings)
    policy = read_policy(directory / POLICY_DIRECTORY / POLICY_FILE, spec.get_user_modules())
    seeds = make_episode_seeds(0, spec.evaluation.episodes, VALIDATION_SEEDS)
    task = spec.task.for_split("validation")
    time_budget = get_evaluation_budget(spec.stop.seconds, math.inf)
    records = Evaluator(task, len(seeds)).run_episodes(policy, seeds, time_budget=time_budget)
    seeds, plot_directory = seeds[: len(records)], directory / PLOT_DIRECTORY
    context = PlotContext(task, policy, seeds, records, plot_directory, Evaluator)
    (load_episode_plots(task) or episodes).draw_routes(context)


def write_report(
    spec: Spec, agent: Agent, seeds: np.ndarray, records: list[EpisodeRecord], directory: Path
) -> Metrics:
    metrics = compute_metrics(records) | compute_plan_metrics(spec.task)
    write_atomically(directory / EVALUATION_FILE, format_json(metrics, indent=1))
    if isinstance(spec.task, PlanSettings):
        from wayout.platform.plots.episodes import draw_episode_plots

        plot_directory = directory / PLOT_DIRECTORY
        draw_episode_plots(PlotContext(spec.task, agent, seeds, records, plot_directory, Evaluator))
    return metrics
