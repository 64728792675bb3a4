"""The maze with a `view`: each episode has a goal of its own, and may have a plan of its own.

Observation: the view x view cells around the robot, row by row: 1 where it cannot go, and else 0.
    Then the vector to the goal, as columns to the right and rows down.
Actions, rewards and the time limit are the maze's. End: the goal, or danger.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from gymnasium import spaces

from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core import rendering
from wayout.envs.core.base_env import RUNNING, BaseVectorEnv
from wayout.envs.maps.floor_plan import EXIT, FREE, HIDDEN_WALL, MAX_CELLS, START, Cell, FloorPlan
from wayout.envs.maps.generators import generate_plan
from wayout.envs.maps.shortest_paths import GridPlanner
from wayout.envs.maps.transforms import inflate_obstacles
from wayout.envs.maze.config import SPLITS, MazeSettings
from wayout.envs.maze.env import OUTSIDE, get_kernel_parameters, step_episodes

# Real maps have many small enclosed areas. Episodes start only in connected components that have
# at least this fraction of the largest one's cells.
MIN_COMPONENT_FRACTION = 0.1
MAX_GENERATION_ATTEMPTS = 100


class PreparedPlan(NamedTuple):
    """A plan with the arrays that its episodes need. `starts` and `exits` are [cell, 2]."""

    plan: FloorPlan
    inflated_cells: np.ndarray
    appears_blocked: np.ndarray
    labels: np.ndarray  # of the connected components, from 1; 0 where impassable
    starts: np.ndarray
    exits: np.ndarray


class LocalViewMazeVectorEnv(BaseVectorEnv):
    """`map` may be a dict of plans. `reset` also takes the option `goal`, a point as X,Y."""

    settings_class = MazeSettings
    settings: MazeSettings
    samples_required_steps = True

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        super().__init__(num_envs, **arguments)
        settings, self._prepared_plans = self.settings, []
        for name, plan in self.plans.items():
            with prefix_errors(name):
                self._prepared_plans.append(self._prepare_plan(plan))
        shapes = [plan.cells.shape for plan in self.plans.values()] or [(settings.sides[1],) * 2]
        padded_shape = np.max(shapes, axis=0) + 2
        self._cells = np.zeros((1 if len(self.plans) == 1 else num_envs, *padded_shape), np.uint8)
        self._appears_blocked = self._cells.copy()
        self._distances = np.zeros((num_envs, *padded_shape), np.float32)
        if not self._prepared_plans:
            self._generate_prepared_plan(np.random.default_rng(0))  # raises if none fits
        self._step_limits = np.zeros(num_envs, np.int64)
        self._goals = np.zeros((num_envs, 2), np.int64)
        self._cell_sizes = np.ones(num_envs)
        self._current_plans: dict[int, PreparedPlan] = {}
        self._view_size = settings.view or 1
        high = np.array([1] * self._view_size**2 + [MAX_CELLS] * 2, np.float32)
        self._set_spaces(spaces.Box(np.where(high > 1, -high, 0), high))

    def _prepare_plan(self, plan: FloorPlan) -> PreparedPlan:
        from scipy import ndimage

        settings = self.settings
        inflate = partial(inflate_obstacles, radius=settings.radius, moves_freely=False)
        inflated_cells = visible_cells = inflate(plan).cells
        if (is_hidden := plan.cells == HIDDEN_WALL).any():
            visible_plan = replace(plan, cells=np.where(is_hidden, np.uint8(FREE), plan.cells))
            visible_cells = inflate(visible_plan).cells
        labels, _ = ndimage.label(inflated_cells <= EXIT)
        sizes = np.bincount(labels.ravel(), minlength=2)
        is_exit = (inflated_cells == EXIT) & bool(settings.exits)
        is_large = sizes >= MIN_COMPONENT_FRACTION * sizes[1:].max()
        is_start = inflated_cells == START if settings.starts else is_large[labels]
        if settings.exits:
            is_start = np.isin(labels, labels[is_exit]) & (is_start | (not settings.starts))
        if not len(starts := np.argwhere(is_start & ~is_exit & (labels > 0) & (sizes[labels] > 1))):
            raise InputError(
                f"no path leads from a start to {'an exit' if settings.exits else 'another cell'}"
                f", with cells of {plan.cell_size:g} m and a radius of {settings.radius:g} m"
            )
        return PreparedPlan(
            plan, inflated_cells, visible_cells > EXIT, labels, starts, np.argwhere(is_exit)
        )

    def _generate_prepared_plan(self, rng: np.random.Generator) -> PreparedPlan:
        """Generates plans until the robot's radius leaves a path in one."""
        settings = self.settings
        for _ in range(MAX_GENERATION_ATTEMPTS):
            plan = generate_plan(rng.choice(settings.generators), settings.sides, rng)
            with suppress(InputError):
                return self._prepare_plan(settings.fit_plan(plan))
        raise InputError(f"a robot of radius {settings.radius:g} m fits into no generated plan")

    def _reset_episodes(self, mask: np.ndarray, options: dict[str, Any]) -> None:
        settings = self.settings
        # The split is part of the seed, so the splits share no generated plan.
        split = SPLITS.index("test" if settings.split == "all" else settings.split or "training")
        for index in np.flatnonzero(mask).tolist():
            rng = np.random.default_rng([split, self._rng_states[index]])
            if self._prepared_plans:
                prepared = self._prepared_plans[rng.integers(len(self._prepared_plans))]
            else:
                prepared = self._generate_prepared_plan(rng)
            start, goal, distances = self._sample_start_and_goal(prepared, rng, options)
            self._start_episode(index, prepared, start, goal, distances)
            self._rng_states[index] = rng.integers(2**63)

    def _sample_start_and_goal(
        self, prepared: PreparedPlan, rng: np.random.Generator, options: dict[str, Any]
    ) -> tuple[Cell, np.ndarray, np.ndarray]:
        """Returns the start, the nearest goal, and each cell's distance to a goal, in cells."""
        plan, planner = prepared.plan, GridPlanner(prepared.labels > 0, diagonal=False)
        start = tuple(prepared.starts[rng.integers(len(prepared.starts))])
        if "start" in options:
            start = plan.get_open_cell(options["start"], "start")
        if "goal" in options:
            goals = np.array([plan.get_open_cell(options["goal"], "goal")])
        elif not len(goals := prepared.exits):
            candidates = np.argwhere(prepared.labels == prepared.labels[start])
            candidates = candidates[(candidates != start).any(1) | (len(candidates) == 1)]
            goals = candidates[rng.integers(len(candidates)), None]
        distances = planner.compute_distances(goals)
        if not (np.isfinite(distances[start]) and planner.passable[tuple(goals.T)].all()):
            raise InputError(
                f"there is no path from the start to the goal, with cells of {plan.cell_size:g} m "
                f"and a radius of {self.settings.radius:g} m"
            )
        if not distances[start]:
            raise InputError(f"the start is in the goal's cell, of {plan.cell_size:g} m")
        return start, planner.trace_path(distances, start)[-1], distances

    def _start_episode(
        self,
        index: int,
        prepared: PreparedPlan,
        start: Cell,
        goal: np.ndarray,
        distances: np.ndarray,
    ) -> None:
        interior = (slice(1, prepared.plan.height + 1), slice(1, prepared.plan.width + 1))
        if prepared is not self._current_plans.get(index):
            layer = min(index, len(self._cells) - 1)
            self._cells[layer], self._appears_blocked[layer] = OUTSIDE, 1
            self._cells[layer][interior] = prepared.inflated_cells
            self._appears_blocked[layer][interior] = prepared.appears_blocked
        self._current_plans[index], self._goals[index] = prepared, goal + 1
        self._distances[index][interior] = distances
        self._step_limits[index] = self.settings.max_steps or max(100, prepared.inflated_cells.size)
        self._cell_sizes[index] = prepared.plan.cell_size
        self._episodes[index] = 0
        episode = self._episodes[index]
        episode["y"], episode["x"] = np.add(start, 1.5)
        episode["shortest"] = episode["remaining"] = distances[start]
        episode["outcome"] = RUNNING

    def compute_required_steps(self) -> np.ndarray:
        return self._sample_shortest_lengths() if self.settings.max_steps else np.empty(0)

    def _step_episodes(self, actions: np.ndarray, rewards: np.ndarray, shaping: np.ndarray) -> None:
        arrays = (self._cells, self._distances, self._step_limits)
        parameters = get_kernel_parameters(self.settings, 1.0)
        actions = actions.astype(np.int64, casting="same_kind")
        step_episodes(self._episodes, actions, *arrays, parameters, rewards, shaping)

    def _get_observations(self) -> np.ndarray:
        return _compute_views(self._episodes, self._appears_blocked, self._goals, self._view_size)

    def _get_info(self) -> dict[str, Any]:
        info = super()._get_info()
        return info | {key: info[key] * self._cell_sizes for key in ("travelled", "shortest")}

    def _find_shortest_path(self, index: int) -> np.ndarray:
        """Returns the cells of a shortest path from the robot in env `index` to its goal."""
        plan, cell = self.get_plan(index), tuple(self.get_poses()[index, ::-1].astype(int))
        distances = self._distances[index, 1 : plan.height + 1, 1 : plan.width + 1]
        return GridPlanner(np.isfinite(distances), False).trace_path(distances.astype(float), cell)

    def get_state(self, name: str, env_indices: np.ndarray) -> np.ndarray | list[np.ndarray]:
        """Adds `shortest_path`: [step, 2], the row and column of each cell from robot to goal."""
        if name == "shortest_path":
            return [self._find_shortest_path(index) for index in env_indices]
        return super().get_state(name, env_indices)

    def get_plan(self, index: int) -> FloorPlan:
        return self._current_plans[index].plan

    def get_poses(self) -> np.ndarray:
        return super().get_poses()[:, :2]

    def get_targets(self, index: int) -> np.ndarray:
        return self._goals[index, None, ::-1] - 0.5

    def get_overlays(self, index: int) -> dict[rendering.Color, np.ndarray]:
        cells, (x, y) = self.get_plan(index).cells, self.get_poses()[index]
        rows, columns = np.ogrid[: len(cells), : cells.shape[1]]
        chebyshev_distances = np.maximum(abs(rows - int(y)), abs(columns - int(x)))
        return {rendering.IN_VIEW: chebyshev_distances <= self._view_size // 2}


@numba.njit(cache=True)
def _compute_views(
    episodes: np.ndarray, appears_blocked: np.ndarray, goals: np.ndarray, view_size: int
) -> np.ndarray:
    views = np.ones((len(episodes), view_size * view_size + 2), np.float32)
    for index, episode in enumerate(episodes):
        row, column = int(episode.y), int(episode.x)
        layer = appears_blocked[min(index, len(appears_blocked) - 1)]
        top, left = row - view_size // 2, column - view_size // 2
        for y in range(max(-top, 0), min(view_size, len(layer) - top)):
            for x in range(max(-left, 0), min(view_size, layer.shape[1] - left)):
                views[index, y * view_size + x] = layer[top + y, left + x]
        views[index, -2], views[index, -1] = goals[index, 1] - column, goals[index, 0] - row
    return views
