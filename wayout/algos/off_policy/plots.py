"""The value map of a DQN or DDPG policy."""

from typing import cast

import numpy as np
from gymnasium.vector import VectorEnv

from wayout.algos.off_policy.policy import GreedyPolicy
from wayout.envs.core.exit_env import ExitVectorEnv
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.core.plot_context import PlotContext
from wayout.envs.core.plotting import draw_cells, open_plan_figure

MAX_SAMPLED_CELLS, MAX_ARROWS = 20_000, 1100
CONTINUOUS_STEP_COUNT = 5  # enough for the robot to turn by 180 degrees
HEADINGS = np.arange(8) * np.pi / 4


def draw_value_map(context: PlotContext[PlanSettings, GreedyPolicy]) -> None:
    """Writes values.png, if the robot's pose is the task's whole state."""
    if not context.task.is_state_pose():
        return
    envs = context.make_runner(context.task, MAX_SAMPLED_CELLS).envs
    base_env, is_continuous = cast(ExitVectorEnv, envs.unwrapped), context.task.is_continuous
    plan, is_inside = base_env.plan, base_env.is_inside
    stride = int(np.ceil(np.sqrt(is_inside.sum() / MAX_SAMPLED_CELLS)))
    cells = np.argwhere(is_inside[::stride, ::stride]) * stride
    points = cells[:, ::-1] + 0.5
    batches = np.array_split(points, -(-len(points) // envs.num_envs))
    headings, step_count = (HEADINGS, CONTINUOUS_STEP_COUNT) if is_continuous else ([0.0], 1)
    samples = [
        np.concatenate(
            [_sample_policy(envs, context.agent, batch, heading, step_count) for batch in batches]
        )
        for heading in headings
    ]
    values, displacements = np.split(np.mean(samples, axis=0), [1], axis=1)
    distances = np.linalg.norm(displacements, axis=1, keepdims=True)
    directions = displacements / np.maximum(distances, 1e-9)

    value_grid = np.full(plan.cells.shape, np.nan)
    value_grid[tuple(cells.T)] = values[:, 0]
    value_grid = value_grid[::stride, ::stride].repeat(stride, 0).repeat(stride, 1)
    value_grid = np.where(is_inside, value_grid[: plan.height, : plan.width], np.nan)
    spacing = stride * int(np.ceil(np.sqrt(len(cells) / MAX_ARROWS * (1 + is_continuous))))
    has_arrow = (cells % spacing == 0).all(1)
    tails = plan.from_grid(points[has_arrow])
    arrows = plan.from_grid(points[has_arrow] + 0.6 * spacing * directions[has_arrow]) - tails
    title = "Learned value, and where the policy goes" + " (mean of 8 headings)" * is_continuous
    with open_plan_figure(plan, context.output_directory / "values.png", title) as axes:
        image = draw_cells(axes, plan, value_grid, cmap="YlGnBu", alpha=0.8)
        axes.figure.colorbar(image, shrink=0.7, label="discounted return, with any shaping")
        axes.quiver(*tails.T, *arrows.T, angles="xy", scale_units="xy", scale=1, pivot="middle")


def _sample_policy(
    envs: VectorEnv, policy: GreedyPolicy, points: np.ndarray, heading: float, step_count: int
) -> np.ndarray:
    """Returns (value, dx, dy) for each grid point: its value, and the robot's displacement."""
    poses = np.resize(np.insert(points, 2, heading, axis=1), (envs.num_envs, 3))
    observations, _ = envs.reset(seed=0, options={"grid_poses": poses})
    values, env_indices = policy.estimate_values(observations), np.arange(envs.num_envs)
    policy.reset_envs(env_indices)
    for _ in range(step_count):
        observations = envs.step(policy.act_batch(observations, env_indices))[0]
    displacements = cast(ExitVectorEnv, envs.unwrapped).get_poses()[:, :2] - poses[:, :2]
    return np.column_stack([values, displacements])[: len(points)]
