"""Routes that an agent produces by running an episode."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from wayout.algos.core.agent import Agent
from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.plot_context import get_base_env
from wayout.envs.maps.cell_size import iter_cell_sizes, select_query_cell_size
from wayout.envs.maps.floor_plan import EXIT, FREE, START, Cell, FloorPlan
from wayout.envs.maps.readers.stored import encode_plan
from wayout.envs.maps.regions import Point
from wayout.envs.maps.transforms import inflate_obstacles, mark_regions
from wayout.platform.config.loader import load_spec, load_stored_spec
from wayout.platform.inference.router import ARRIVED, NO_ROUTE, Route

if TYPE_CHECKING:
    from wayout.platform.evaluation.evaluator import Evaluator
    from wayout.platform.inference.route import RouteQuery

REGION_KEYS = ("exits", "starts", "dangers", "openings")
# Agents of tasks with episode goals always reach a reachable goal, so their limit must not bind.
MAX_STEPS_PER_CELL = 100


class AgentRouter:
    """Runs an agent on its task, with the plan, start and goal of the query.

    A task with episode goals takes the goal as a reset option. For any other task, the goal
    becomes the plan's only exit.
    """

    def __init__(
        self, query: RouteQuery, spec_source: Path | str, policy_path: Path | None
    ) -> None:
        """`spec_source` is a policy's spec file, or for a baseline the name of a preset."""
        self._query, self._spec_source, self._policy_path = query, spec_source, policy_path
        task = load_spec(spec_source).task
        with prefix_errors(query.agent):
            self._task = task.get_route_settings(query.diagonal)
        self.default_map_yaw = self._task.map_yaw

    def find_route(self, plan: FloorPlan, start_cell: Cell, goal_cell: Cell) -> Route:
        query = self._query
        assert query.start is not None and query.goal is not None
        options = {"start": query.start, "heading": query.heading}
        if self._task.has_episode_goals():
            options["goal"] = query.goal
            if (cell_size := self._select_cell_size(plan, start_cell, goal_cell)) is None:
                return Route(np.empty((0, 2)), NO_ROUTE, plan)
            if start_cell == goal_cell:
                return Route(np.array([query.start]), ARRIVED, plan)
            overrides: dict[str, Any] = {"cell_size": cell_size}
        else:
            overrides = self._get_training_plan_overrides(plan)
            if plan.origin and not self._task.binds_policy_to_grid():
                overrides["starts"] = [query.start]  # the default cell size keeps it connected
            plan = self._replace_exits(plan, goal_cell, query.goal)
        return _run_episode(*self._build_agent_and_evaluator(plan, overrides), options)

    def compute_lengths(
        self, plan: FloorPlan, pairs: list[tuple[Cell, Cell]]
    ) -> list[float | None]:
        if not self._task.has_episode_goals():
            raise InputError("--scen takes astar, dijkstra, wary-replan, or a run of any-building")
        overrides = {"cell_size": plan.cell_size} if plan.origin else {}
        agent, evaluator = self._build_agent_and_evaluator(plan, overrides)
        lengths: list[float | None] = []
        for pair in pairs:
            start, goal = plan.get_cell_centers(pair)
            try:
                lengths.append(
                    _run_episode(agent, evaluator, {"start": start, "goal": goal}).length
                )
            except InputError:  # the env refuses a goal that is unreachable, or is the start
                lengths.append(0.0 if pair[0] == pair[1] else None)
        return lengths

    def _get_radius(self, plan: FloorPlan) -> float:
        """Returns the robot's radius in metres."""
        task, radius = self._task, self._query.radius
        meters_per_unit = 1.0 if plan.origin else task.cell_size or task.character_size
        return task.radius if radius is None else radius * meters_per_unit

    def _build_agent_and_evaluator(
        self, plan: FloorPlan, task_overrides: dict[str, Any]
    ) -> tuple[Agent, Evaluator]:
        from wayout.platform.evaluation.command import make_agent
        from wayout.platform.evaluation.evaluator import Evaluator

        with TemporaryDirectory(prefix="wayout-") as temporary_directory:
            plan_path = Path(temporary_directory, "plan.npz")
            plan_path.write_bytes(encode_plan(plan))
            settings: dict[str, Any] = dict.fromkeys(REGION_KEYS, ())
            settings |= {"min_wall_thickness": 0, "map_yaw": "apply"} | task_overrides
            settings |= {"map": plan_path, "radius": self._get_radius(plan)}
            if self._task.has_episode_goals():
                settings["max_steps"] = MAX_STEPS_PER_CELL * plan.cells.size
            overrides = {f"task.{key}": value for key, value in settings.items()}
            spec = load_stored_spec(self._spec_source, overrides)
            return make_agent(self._query.agent, self._policy_path, spec), Evaluator(spec.task, 1)

    def _select_cell_size(self, plan: FloorPlan, start: Cell, goal: Cell) -> float | None:
        """Returns a cell size at which `start` and `goal` stay connected; None if they are not."""
        from scipy import ndimage

        task, radius = self._task, self._get_radius(plan)
        if plan.origin is None:
            plan = replace(plan, cell_size=task.cell_size or task.character_size)
        labels, _ = ndimage.label(inflate_obstacles(plan, radius, False).cells <= EXIT)
        if not labels[start] == labels[goal] > 0:
            return None
        if plan.origin is None or start == goal:
            return plan.cell_size
        max_cell_size = max(task.cell_size or task.finest_default_cell, plan.cell_size)
        cell_sizes = list(iter_cell_sizes(plan.cell_size, max_cell_size, False))
        return select_query_cell_size(plan, cell_sizes, radius, start, goal)

    def _get_training_plan_overrides(self, plan: FloorPlan) -> dict[str, Any]:
        """Returns the task settings that belong to the training plan, if `plan` is that plan."""
        task = self._task
        if (training_plan := task.read_map()).compute_fingerprint() != plan.compute_fingerprint():
            return {}
        overrides = task.model_dump(include={"dangers", "openings", "min_wall_thickness"})
        if self._policy_path and plan.origin and task.binds_policy_to_grid():
            overrides["cell_size"] = task.fit_plan(training_plan).cell_size
        return overrides

    def _replace_exits(self, plan: FloorPlan, goal_cell: Cell, goal: Point) -> FloorPlan:
        """Makes the goal the only exit. An exit that contains it keeps its shape, for the rays."""
        from scipy import ndimage

        try:
            marked_plan = mark_regions(plan, self._task.exits, EXIT)
        except InputError:  # the task's exits are coordinates on another plan
            marked_plan = plan
        labels, _ = ndimage.label(marked_plan.cells == EXIT)
        cells = np.where(np.isin(plan.cells, (EXIT, START)), np.uint8(FREE), plan.cells)
        if goal_label := labels[goal_cell]:
            cells[labels == goal_label] = EXIT
        return mark_regions(replace(plan, cells=cells), [] if goal_label else [goal], EXIT)


def _run_episode(agent: Agent, evaluator: Evaluator, reset_options: dict[str, Any]) -> Route:
    from wayout.platform.evaluation.evaluator import make_episode_seeds

    envs, seeds, positions = get_base_env(evaluator), make_episode_seeds(0, 1), []
    (record,) = evaluator.run_episodes(
        agent, seeds, lambda _: positions.append(envs.get_poses()[0, :2]), reset_options
    )
    has_moved = np.diff(positions, axis=0, prepend=np.nan).any(1)
    outcome = ARRIVED if record["success"] else "died" if record["death"] else "timed out"
    return Route(envs.plan.from_grid(np.array(positions)[has_moved]), outcome, envs.plan)
