"""The `replan` baseline of the maze and evacuation tasks."""

import math

import numpy as np

from wayout.algos.baselines.planners import CELL_ENTRY_MARGIN, Action, AStarAgent, get_ray_hit_cells
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.maps.floor_plan import FREE, WALL, Cell, FloorPlan
from wayout.envs.maps.shortest_paths import GridPlanner
from wayout.envs.maps.transforms import inflate_obstacles
from wayout.envs.maze.env import COLUMN_STEPS, ROW_STEPS

STRAIGHT_TURN_TOLERANCE = 0.02  # as a fraction of `max_turn`


class ReplanAgent(AStarAgent):
    """A* on an occupancy map that starts empty, and is filled from ray hits and collisions.

    The maze has no sensor, so there it learns from collisions only.
    """

    inputs_description = "its observations, its own pose and where the exits are"

    def _initialize_map(self, plan: FloorPlan) -> None:
        self._shape = plan.cells.shape
        self._planners: dict[int, GridPlanner] = {}
        self._last_moves: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        """By env index: the previous position and the commanded displacement, in cells."""
        extent = math.ceil(self._settings.radius / self._cell_size) + 1
        cells = np.pad(np.full((1, 1), WALL, np.uint8), 2 * extent, constant_values=FREE)
        inflated = inflate_obstacles(FloorPlan(cells, self._cell_size), self._settings.radius).cells
        self._footprint = np.argwhere(inflated[extent:-extent, extent:-extent] != FREE) - extent

    def reset_envs(self, env_indices: np.ndarray) -> None:
        super().reset_envs(env_indices)
        for env_index in env_indices.tolist():
            self._planners[env_index] = GridPlanner(np.ones(self._shape, bool), self._is_continuous)
            self._last_moves.pop(env_index, None)

    def _get_planner(self, env_index: int) -> GridPlanner:
        return self._planners[env_index]

    def _plan_path(self, env_index: int, cell: Cell) -> np.ndarray:
        passable = self._planners[env_index].passable
        passable[cell] = passable[tuple(self._exits.T)] = True
        if not len(path := super()._plan_path(env_index, cell)):
            passable[:] = True  # noise or rounding has enclosed the robot, so clear the map
        return path

    def _select_action(self, env_index: int, pose: np.ndarray, observation: np.ndarray) -> Action:
        settings, position, blocked = self._settings, pose[:2], [np.empty((0, 2), int)]
        previous, displacement = self._last_moves.get(env_index, (position, np.zeros(2)))
        if np.linalg.norm(previous + displacement - position) > CELL_ENTRY_MARGIN:
            scale = CELL_ENTRY_MARGIN / np.linalg.norm(displacement) if self._is_continuous else 1
            blocked.append(np.floor(position + scale * displacement).astype(int)[None, ::-1])
        if isinstance(settings, EvacuationSettings):
            readings = observation.reshape(-1, 3)[:, :2]
            hits = get_ray_hit_cells(settings, self._cell_size, pose, readings)
            blocked.append((hits[:, None] + self._footprint).reshape(-1, 2))
        self._mark_blocked(env_index, np.concatenate(blocked))

        action = super()._select_action(env_index, pose, observation)
        if not isinstance(action, tuple):
            displacement = np.array([COLUMN_STEPS[action], ROW_STEPS[action]])
            self._last_moves[env_index] = position, displacement
            return action
        assert isinstance(settings, EvacuationSettings)
        move, turn = action
        # Near danger, move only along the forward ray, which has measured that direction.
        danger_distance = readings[:, 1].min() * settings.ray_range
        is_near_danger = danger_distance < 2 * settings.max_move + settings.radius
        if is_near_danger and abs(turn) > STRAIGHT_TURN_TOLERANCE:
            move = -1.0
        heading = pose[2] + turn * math.radians(settings.max_turn)
        length = (move + 1) / 2 * settings.max_move / self._cell_size
        displacement = length * np.array([math.cos(heading), -math.sin(heading)])
        self._last_moves[env_index] = position, displacement
        return move, turn

    def _mark_blocked(self, env_index: int, cells: np.ndarray) -> None:
        """Adds `cells` to the map, and discards the current path if it crosses one."""
        passable, path = self._planners[env_index].passable, self._paths[env_index]
        passable[tuple(cells[((cells >= 0) & (cells < self._shape)).all(1)].T)] = False
        if not passable[tuple(path.T)].all():
            self._paths[env_index] = path[:0]
