"""The survival rate in a spreading fire, by start position."""

from typing import cast

import numpy as np

from wayout.envs.core.plot_context import PlotContext, get_base_env
from wayout.envs.core.plotting import draw_cells, open_plan_figure
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.evacuation.env import EvacuationVectorEnv

MAX_DIFFUSION_STEPS = 2000


def _get_starts_per_kernel(episode_count: int) -> int:
    """Grows as the square root, so that more episodes reduce both the blur and the variance."""
    return round(3 * episode_count**0.5)


def estimate_survival_by_cell(
    is_open: np.ndarray, starts: np.ndarray, survived: np.ndarray
) -> np.ndarray:
    """Returns the survival rate of the episodes that started near each cell, or NaN if none did.

    The counts are smoothed by diffusion over the open cells, so they do not cross walls.

    Args:
        is_open: Boolean, shape (height, width).
        starts: Each episode's start row and column, shape (episodes, 2).
        survived: Shape (episodes,).
    """
    counts = np.zeros((2, *is_open.shape))
    for layer, weights in zip(counts, (survived, np.ones(len(starts))), strict=True):
        np.add.at(layer, tuple(starts.T), weights)
    counts, is_open = np.pad(counts, ((0, 0), (1, 1), (1, 1))), np.pad(is_open, 1)
    # A Gaussian of variance v covers 4 pi v cells, and each diffusion step adds 0.4 to v.
    variance = _get_starts_per_kernel(len(starts)) * is_open.sum() / len(starts) / (4 * np.pi)
    shifts = [(step, axis) for step in (1, -1) for axis in (-1, -2)]
    for _ in range(min(round(variance / 0.4), MAX_DIFFUSION_STEPS)):
        flows = (np.roll(is_open, *shift) * (np.roll(counts, *shift) - counts) for shift in shifts)
        counts += 0.2 * is_open * sum(flows)
    survivors, totals = counts
    with np.errstate(invalid="ignore"):
        rates = np.where(totals > 0.1 * totals[is_open].mean(), survivors / totals, np.nan)
    return rates[1:-1, 1:-1]


def draw_survival(context: PlotContext[EvacuationSettings]) -> None:
    """Writes survival.png, if the task has a fire."""
    if not context.task.fire:
        return
    seeds, positions = context.seeds, []
    envs = cast(EvacuationVectorEnv, get_base_env(context.make_runner(context.task, len(seeds))))
    for offset in range(0, len(seeds), envs.num_envs):
        envs.reset(seed=np.resize(seeds[offset:], envs.num_envs).tolist())
        positions.append(envs.get_poses()[:, :2])
    start_cells = np.concatenate(positions)[: len(seeds), ::-1].astype(int)
    survived = np.array([record["success"] for record in context.records])
    percentages = 100 * estimate_survival_by_cell(envs.is_inside, start_cells, survived)
    title = (
        f"Survival by start position: {survived.mean():.1%} of {len(seeds):,} fires\n"
        f"(each cell averages about {_get_starts_per_kernel(len(seeds))} nearby starts)"
    )
    minimum = np.nanmin(percentages, initial=90) // 10 * 10
    with open_plan_figure(envs.plan, context.output_directory / "survival.png", title) as axes:
        image = draw_cells(axes, envs.plan, percentages, cmap="RdYlBu", vmin=minimum, vmax=100)
        axes.figure.colorbar(image, shrink=0.7, label="survival rate (%)")
