"""The plots of an evaluation: plan, routes, animation, and those of the task and the agent."""

import pkgutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection

from wayout.envs.core.base_env import BaseVectorEnv
from wayout.envs.core.plan_config import MAX_PLOT_PANELS, MAX_PLOTTED_EPISODES
from wayout.envs.core.plot_context import (
    EpisodeRecord,
    PlotContext,
    get_base_env,
    load_episode_plots,
)
from wayout.envs.core.plotting import (
    BLUE,
    ORANGE,
    RED,
    configure_plan_axes,
    draw_cells,
    draw_reachability,
    draw_task_plan,
    draw_trajectory,
    open_figure,
    open_plan_figure,
)
from wayout.envs.core.rendering import PALETTE, get_known_bounds
from wayout.envs.maps.floor_plan import FloorPlan
from wayout.platform.plots.animation import write_animation

# The maximum number of episodes in routes.png, and of failures among them.
OVERLAY_LIMITS, PANEL_LIMITS = (MAX_PLOTTED_EPISODES, 15), (MAX_PLOT_PANELS, 2)
PANEL_COLUMNS = 3
# By episode record key: the label, the color, and the marker of the last position.
OUTCOME_STYLES = {
    "success": ("reached the goal", BLUE, None),
    "timeout": ("timed out", ORANGE, "s"),
    "death": ("died", RED, "X"),
    "false_report": ("reported wrongly", "#8e2bb5", "D"),
}


def draw_episode_plots(context: PlotContext) -> None:
    """Writes routes.png, plan.png and episode.gif, and calls the task's and agent's functions."""
    if task_plots := load_episode_plots(context.task):
        task_plots.draw_episode_plots(context)
    else:
        context = replace(context, example_index=_draw_common_plots(context))
    for name in (*context.task.plot_functions, *context.agent.plot_functions):
        pkgutil.resolve_name(name)(context)


def _draw_common_plots(context: PlotContext) -> int:
    """Returns the index of the animated episode."""
    task, agent, directory = context.task, context.agent, context.output_directory
    trajectories = draw_routes(context)
    runner = context.make_runner(task, 1)
    if reachability := task.compute_map_reachability():
        draw_reachability(reachability, directory / "plan.png")
    elif len((envs := get_base_env(runner)).plans) == 1:
        draw_task_plan(envs.plan, task.get_radius(), directory / "plan.png")
    # The example is the successful episode with the largest bounding box.
    successes = [index for index in trajectories if context.records[index]["success"]]
    example_index = max(
        successes or trajectories, key=lambda index: np.ptp(trajectories[index], axis=0).sum()
    )
    seed, pose_count = context.seeds[example_index], len(trajectories[example_index])
    write_animation(runner, agent, seed, pose_count, directory / "episode.gif")
    return example_index


def draw_routes(context: PlotContext) -> dict[int, np.ndarray]:
    """Replays some episodes and writes routes.png. Failures are oversampled, since they are rare.

    Returns:
        The X,Y trajectory, shape (poses, 2), of each drawn episode by its index into `seeds`.
    """
    task, path = context.task, context.output_directory / "routes.png"
    is_success = np.array([bool(record["success"]) for record in context.records])
    max_count, max_failure_count = PANEL_LIMITS if task.has_episode_goals() else OVERLAY_LIMITS
    failures = np.flatnonzero(~is_success)[:max_failure_count]
    indices = [*np.flatnonzero(is_success)[: max_count - len(failures)], *failures]
    runner, seeds = context.make_runner(task, len(indices)), context.seeds[indices]
    envs, position_history, episode_history = get_base_env(runner), [], []

    def record_positions(episode_indices: np.ndarray) -> None:
        position_history.append(envs.get_poses()[:, :2])
        episode_history.append(episode_indices.copy())

    records = runner.run_episodes(context.agent, seeds, record_positions, skip_cycles=True)
    positions, episodes = np.array(position_history), np.array(episode_history)
    envs.reset(seed=seeds.tolist())  # puts episode i's plan and goal in env i
    trajectories = [envs.get_plan(i).from_grid(positions[episodes == i]) for i in range(len(seeds))]
    title = f"Routes: {is_success.sum():,} of {len(is_success):,} episodes succeeded"
    if task.has_episode_goals():
        _draw_panels(envs, trajectories, records, title, path)
    else:
        _draw_overlay(envs.plan, trajectories, records, title, path)
    return dict(zip(map(int, indices), trajectories, strict=True))


def _draw_overlay(
    plan: FloorPlan,
    trajectories: list[np.ndarray],
    records: list[EpisodeRecord],
    title: str,
    path: Path,
) -> None:
    """Draws all trajectories on one plan, colored by outcome."""
    outcomes = [next(filter(record.get, OUTCOME_STYLES), "false_report") for record in records]
    with open_plan_figure(plan, path, title) as axes:
        for outcome, (label, color, end_marker) in OUTCOME_STYLES.items():
            if lines := [trajectories[i] for i, each in enumerate(outcomes) if each == outcome]:
                label = f"{label} ({len(lines)} shown)"
                axes.add_collection(
                    LineCollection(lines, color=color, lw=1, alpha=0.6, label=label)
                )
                starts, ends = (np.array([line[index] for line in lines]).T for index in (0, -1))
                axes.plot(*starts, ".", color=color)
                if end_marker:
                    axes.plot(*ends, end_marker, color=color, markersize=7, markeredgecolor="k")


def _draw_panels(
    envs: BaseVectorEnv,
    trajectories: list[np.ndarray],
    records: list[EpisodeRecord],
    title: str,
    path: Path,
) -> None:
    """Draws each trajectory in its own panel, on the plan and goal of the env with its index."""
    plans = [envs.get_plan(index) for index in range(len(trajectories))]
    shapes = [plan.cells[get_known_bounds(plan)].shape for plan in plans]
    aspect_ratio = np.clip(max(height / width for height, width in shapes), 0.3, 1.5)
    row_count, column_count = -(-len(plans) // PANEL_COLUMNS), min(len(plans), PANEL_COLUMNS)
    size = 3.2 * column_count + 1, (2.6 * aspect_ratio + 0.7) * row_count + 0.5
    field = None
    with open_figure(path, *size) as figure:
        for index, (plan, record) in enumerate(zip(plans, records, strict=True)):
            axes = figure.add_subplot(row_count, column_count, index + 1)
            draw_cells(axes, plan, PALETTE[plan.cells])
            if name := envs.settings.field_plot_function:
                field = pkgutil.resolve_name(name)(axes, envs, index)
            draw_trajectory(axes, trajectories[index], plan.from_grid(envs.get_targets(index)[0]))
            outcome = "found" if record["success"] else "NOT found"
            configure_plan_axes(axes, plan, f"{outcome} in {record['length']:.0f} steps")
        if field:
            figure.colorbar(field, ax=figure.axes, shrink=0.6, label=field.get_label())
        figure.suptitle(f"{title} (circle: start; star: goal)")
