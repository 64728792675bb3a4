"""Reach a trapped person by camera or, in a `mission`, search for one and report where.

Observation: the camera's last three frames, grey, as 100 x 100 x 3 with the oldest first. A mission
    has them as `frames`, with `pose` (column, row, facing) and `looks` (left, ahead, right).
Actions: forward (+x), back, left and right along the plan's axes. A mission adds 4, to report that
    nobody is there, and 5 + row x width + column, to report the person in that cell.
Rewards: +1 at the person, or for a right report; -1 for a wrong one, in a fire, and against a cell
    that only looks free.
End: the person, a report, or a fire. Truncated after 100 steps, or the plan's width x height if
    that is more; a mission, after 4 steps per free cell.
"""

from typing import Any

import numba
import numpy as np
from gymnasium import spaces

from wayout.envs.core.base_env import (
    DIED,
    RUNNING,
    SUCCEEDED,
    TIMED_OUT,
    WRONG_REPORT,
    BaseVectorEnv,
)
from wayout.envs.core.batches import Observations
from wayout.envs.core.rng import sample_uniform
from wayout.envs.fire_rescue.actions import AHEAD, MOVES, REPORT_EMPTY, VIEW_DIRECTIONS
from wayout.envs.fire_rescue.camera import IMAGE_SIZE, NO_POSITION, SCENE, Camera
from wayout.envs.fire_rescue.config import FireSettings
from wayout.envs.maps.floor_plan import DANGER, EXIT, HIDDEN_WALL, WALL
from wayout.envs.maps.shortest_paths import GridPlanner
from wayout.envs.maps.transforms import inflate_obstacles

STACKED_FRAME_COUNT = 3
HEADINGS = np.arctan2(-MOVES[:, 0], MOVES[:, 1])


class FireRescueVectorEnv(BaseVectorEnv):
    settings_class = FireSettings
    settings: FireSettings
    single_action_space: spaces.Discrete
    max_steps: int

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        super().__init__(num_envs, **arguments)
        settings, plan = self.settings, self.plan
        self.inflated_plan = inflate_obstacles(plan, settings.radius, moves_freely=False)
        self.entrance, self.is_reachable = settings.find_entrance(plan)
        self._distances = self._compute_distances(self.entrance)
        self._cells = np.pad(self.inflated_plan.cells, 1, constant_values=WALL)
        self._is_obstacle = np.pad(plan.cells == WALL, 1)
        self._victim_cells = settings.find_victim_cells(plan, self.is_reachable) + 1
        self._fire_cells = self._find_adjacent_obstacles()[
            : None if settings.mission * settings.fire else 0
        ]
        self.scenes = np.zeros(num_envs, SCENE)
        self._is_false_report = np.zeros(num_envs, bool)
        self.max_steps = settings.max_steps or (
            4 * plan.free_cell_count if settings.mission else max(100, plan.cells.size)
        )
        self._parameters = (
            plan.cell_size,
            settings.step_reward,
            settings.hidden_wall_reward,
            settings.danger_reward,
            settings.victim_reward,
            settings.mistake_reward,
        )
        clutter = settings.clutter * settings.mission
        self.camera = Camera(plan, settings.noise, clutter)
        self.has_camera = True
        """If False, nothing is rendered and observations have only `pose`."""
        self._looks = np.zeros(
            (num_envs, 3 if settings.mission else 1, IMAGE_SIZE, IMAGE_SIZE), np.uint8
        )
        self._frames = np.zeros((num_envs, STACKED_FRAME_COUNT, IMAGE_SIZE, IMAGE_SIZE), np.uint8)
        self._set_spaces(*self._make_spaces())

    def _make_spaces(self) -> tuple[spaces.Space, spaces.Space]:
        frames = spaces.Box(0, 255, (IMAGE_SIZE, IMAGE_SIZE, STACKED_FRAME_COUNT), np.uint8)
        if not self.settings.mission:
            return frames, spaces.Discrete(len(MOVES))
        looks = spaces.Box(0, 255, self._looks.shape[1:], np.uint8)
        pose = spaces.MultiDiscrete([self.plan.width, self.plan.height, len(MOVES)])
        observation = spaces.Dict({"frames": frames, "looks": looks, "pose": pose})
        return observation, spaces.Discrete(REPORT_EMPTY + 1 + self.plan.cells.size)

    def _compute_distances(self, cell: tuple[int, int]) -> np.ndarray:
        steps = GridPlanner(self.is_reachable, diagonal=False).compute_distances(cell)
        return np.pad(steps * self.plan.cell_size, 1)

    def _find_adjacent_obstacles(self) -> np.ndarray:
        is_reachable = np.pad(self.is_reachable | (self.inflated_plan.cells != self.plan.cells), 1)
        is_adjacent = np.any([np.roll(is_reachable, move, (0, 1)) for move in MOVES], axis=0)
        return np.argwhere(is_adjacent & self._is_obstacle)

    def _reset_episodes(self, mask: np.ndarray, options: dict[str, Any]) -> None:
        start, distances = self.entrance, self._distances
        if "start" in options:
            start = self.settings.get_reachable_cell(
                self.plan, self.is_reachable, options["start"], "start"
            )
            distances = self._compute_distances(start)
        layout = (np.add(start, 1), self._victim_cells, self._fire_cells, distances)
        _sample_scenes(self._episodes, self.scenes, mask, self._rng_states, layout)
        self._is_false_report[mask] = False
        self.scenes["smoke"][mask] = self.settings.get_extinction()
        self._render_views(np.flatnonzero(mask), is_first=True)

    def set_scene(
        self, cells: np.ndarray, facings: np.ndarray, **object_cells: np.ndarray
    ) -> Observations:
        """After a reset, moves the robots, and any `victim` or `fire`, to cells [env, 2]."""
        episodes = self._episodes
        episodes["y"], episodes["x"] = cells.T + 1.5
        self.scenes["facing"] = facings
        for name, positions in object_cells.items():
            self.scenes[f"{name}_row"], self.scenes[f"{name}_column"] = positions.T + 1
        self._render_views(np.arange(self.num_envs), is_first=True)
        return self._get_observations()

    def compute_required_steps(self) -> np.ndarray:
        # A mission may report the person from a distance, so its path gives no bound.
        if self.settings.mission or not self.settings.max_steps:
            return np.empty(0)
        return np.rint(self._distances[tuple(self._victim_cells.T)] / self.plan.cell_size)

    def _step_episodes(self, actions: np.ndarray, rewards: np.ndarray, shaping: np.ndarray) -> None:
        actions = actions.astype(np.int64, casting="same_kind")
        action_count = int(self.single_action_space.n)
        if not 0 <= actions.min() <= actions.max() < action_count:
            raise ValueError(
                f"a fire rescue action must be an integer from 0 to {action_count - 1}"
            )
        running_indices = np.flatnonzero(self._outcomes == RUNNING)
        limits = (self.max_steps, self.settings.mission)
        _apply_actions(
            self._episodes, self.scenes, actions, self._cells, self._parameters, limits, rewards
        )
        is_wrong_report = self._outcomes[running_indices] == WRONG_REPORT
        self._is_false_report[running_indices] = is_wrong_report & (
            actions[running_indices] > REPORT_EMPTY
        )
        self._render_views(running_indices, is_first=False)

    def _render_views(self, env_indices: np.ndarray, is_first: bool) -> None:
        if self.has_camera:
            views = slice(None) if self.settings.mission else slice(AHEAD, AHEAD + 1)
            directions = np.ascontiguousarray(
                VIEW_DIRECTIONS[self.scenes["facing"][env_indices], views]
            )
            self.camera.render(self._episodes, self.scenes, env_indices, directions, self._looks)
            for index in env_indices.tolist():
                newest = self._looks[index, self._looks.shape[1] // 2]
                self._frames[index, :-1] = newest if is_first else self._frames[index, 1:]
                self._frames[index, -1] = newest

    def _get_observations(self) -> Observations:
        pose = np.column_stack([self.get_poses()[:, :2].astype(np.int64), self.scenes["facing"]])
        if not self.has_camera:
            return {"pose": pose}
        frames = self._frames.copy().transpose(0, 2, 3, 1)
        if not self.settings.mission:
            return frames
        return {"frames": frames, "looks": self._looks.copy(), "pose": pose}

    def _get_info(self) -> dict[str, Any]:
        info = super()._get_info()
        if self.settings.victim == "none":
            del info["shortest"]
        return info | (
            {"is_false_report": self._is_false_report.copy()} if self.settings.mission else {}
        )

    def get_poses(self) -> np.ndarray:
        return np.column_stack([super().get_poses()[:, :2], HEADINGS[self.scenes["facing"]]])

    def get_targets(self, index: int) -> np.ndarray:
        return self._get_object_point("victim", index)

    def get_hazard_markers(self, index: int) -> np.ndarray:
        return self._get_object_point("fire", index)

    def _get_object_point(self, object_name: str, index: int) -> np.ndarray:
        cell = np.array(
            [[self.scenes[f"{object_name}_{axis}"][index] for axis in ("column", "row")]]
        )
        return cell[cell[:, 0] != NO_POSITION] - 0.5

    def get_camera_image(self, index: int) -> np.ndarray:
        return np.hstack(
            list(np.pad(self._looks[index], ((0, 0), (0, 0), (1, 1)), constant_values=255))
        )


@numba.njit(cache=True)
def _sample_scenes(
    episodes: np.ndarray,
    scenes: np.ndarray,
    mask: np.ndarray,
    rng_states: np.ndarray,
    layout: tuple[np.ndarray, ...],
) -> None:
    start, victim_cells, fire_cells, distances = layout
    for index in np.flatnonzero(mask):
        episode, scene = episodes[index], scenes[index]
        scene.seed = int(sample_uniform(rng_states, index) * 2**53)
        scene.light, scene.facing = 0.65 + 0.7 * sample_uniform(rng_states, index), 0
        scene.victim_row, scene.victim_column = _select_cell(
            victim_cells, sample_uniform(rng_states, index)
        )
        scene.fire_row, scene.fire_column = _select_cell(
            fire_cells, sample_uniform(rng_states, index)
        )
        episode.y, episode.x = start[0] + 0.5, start[1] + 0.5
        episode.shortest = distances[scene.victim_row, scene.victim_column]
        episode.travelled, episode.steps, episode.outcome = 0.0, 0, RUNNING


@numba.njit(cache=True)
def _select_cell(cells: np.ndarray, fraction: float) -> tuple[int, int]:
    index = int(fraction * len(cells))
    return (cells[index, 0], cells[index, 1]) if len(cells) else (NO_POSITION, NO_POSITION)


@numba.njit(cache=True)
def _apply_actions(
    episodes: np.ndarray,
    scenes: np.ndarray,
    actions: np.ndarray,
    cells: np.ndarray,
    parameters: tuple[float, ...],
    limits: tuple[int, bool],
    rewards: np.ndarray,
) -> None:
    cell_size, step_reward, hidden_wall_reward, danger_reward, victim_reward, mistake_reward = (
        parameters
    )
    max_steps, is_mission = limits
    for index, action in enumerate(actions):
        episode, scene = episodes[index], scenes[index]
        if episode.outcome != RUNNING:
            continue
        episode.steps += 1
        if action >= REPORT_EMPTY:
            victim_index = (scene.victim_row - 1) * (cells.shape[1] - 2) + scene.victim_column - 1
            is_correct = action - REPORT_EMPTY == (
                0 if scene.victim_row == NO_POSITION else 1 + victim_index
            )
            rewards[index] = victim_reward if is_correct else mistake_reward
            episode.outcome = SUCCEEDED if is_correct else WRONG_REPORT
            continue
        row, column = int(episode.y) + MOVES[action, 0], int(episode.x) + MOVES[action, 1]
        kind = cells[row, column]
        rewards[index] = hidden_wall_reward if kind == HIDDEN_WALL else step_reward
        if kind <= DANGER:
            episode.x, episode.y, scene.facing = column + 0.5, row + 0.5, action
            episode.travelled += cell_size
        is_at_victim = kind <= EXIT and row == scene.victim_row and column == scene.victim_column
        if kind == DANGER:
            rewards[index], episode.outcome = danger_reward, DIED
        elif is_at_victim and not is_mission:
            rewards[index], episode.outcome = victim_reward, SUCCEEDED
        elif episode.steps >= max_steps:
            episode.outcome = TIMED_OUT
