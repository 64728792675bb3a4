"""The navigation task as a vector env, which also holds each episode's global planner."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces

from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.base_env import DIED, RUNNING, SUCCEEDED, BaseVectorEnv
from wayout.envs.maps.floor_plan import FloorPlan
from wayout.envs.navigation import dynamics, worlds
from wayout.envs.navigation.config import NavigationSettings
from wayout.envs.navigation.global_planner import GlobalPlanner
from wayout.envs.navigation.lidar import make_lidar
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.readers import read_pedestrians, read_scenarios
from wayout.envs.navigation.rendering import render_frame
from wayout.envs.navigation.scene import Scene, World, get_frame_people, to_grid_points

# Training and validation worlds are seeded by this and by their index, and never by a test seed.
SPLIT_KEYS = {"training": 1, "validation": 2}
VALIDATION_WORLD_FRACTION = 0.3
CACHED_MAP_COUNT, CACHED_SCENARIO_COUNT = 8, 64
MAX_COORDINATE = 1e6
BARN_REFERENCE_SPEED = 2.0


class NavigationVectorEnv(BaseVectorEnv):
    """Observations are described in `onboard.layout`. An action is (linear, angular) velocity."""

    settings_class = NavigationSettings
    settings: NavigationSettings

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        settings, count, errors = self.settings, self.num_envs, self.settings.imperfections
        self._robot, self._is_test = settings.robot.to_robot(), settings.is_test()
        angles = settings.lidar.get_angles(is_training=not self._is_test)
        self._lidar = make_lidar(angles, settings.lidar.max_range)
        self._sample_world = self._make_world_sampler()
        if settings.scenarios or settings.pedestrians or not self._is_test:
            self.plans = {}  # no episode is played on the whole of the user's map
        self._rules = dynamics.Rules(
            tolerance=float(settings.get_goal_tolerance()),
            radius=self._robot.inscribed_radius,
            ends_at_exits=bool(self.plans) and not settings.goal,
            has_static_planner=not self._is_test,
            max_delay=errors.max_delay,
            gain_error=errors.gain_error,
            range_noise=errors.range_noise,
            dropout=errors.dropout,
            step_reward=settings.step_reward,
            goal_reward=settings.goal_reward,
            collision_reward=settings.collision_reward,
            progress_shaping=settings.progress_shaping,
            clearance_shaping=settings.clearance_shaping,
            smoothness_shaping=settings.smoothness_shaping,
            anticipation_shaping=settings.anticipation_shaping,
            stall_shaping=settings.stall_shaping,
            reverse_shaping=settings.reverse_shaping,
        )
        self.max_steps = settings.max_steps
        self._states = np.zeros(count, dynamics.STATE)
        self._commands = np.zeros((count, errors.max_delay + 1, 2))
        self._observations = np.zeros((count, layout.RANGES + len(angles)), np.float32)
        self._observations[:, layout.ANGLE_MIN : layout.PATH] = self._lidar[:3]
        self._scenes = dynamics.make_scene_list(Scene(np.zeros((0, 8))), count)
        self._worlds: dict[int, World] = {}
        self._planners: dict[int, GlobalPlanner] = {}
        self._outcomes[:] = SUCCEEDED  # an env that a masked reset omits is never stepped
        low = np.full(self._observations.shape[1], -MAX_COORDINATE, np.float32)
        high = -low
        low[layout.RANGES :], high[layout.RANGES :] = 0, settings.lidar.max_range
        self._set_spaces(spaces.Box(low, high))

    def _make_world_sampler(self) -> Callable[[int], World]:
        """Returns the function from an episode's seed to its world. Bad input is raised here."""
        settings, plans = self.settings, list(self.plans.items())

        @lru_cache(CACHED_MAP_COUNT)
        def get_map_worlds(index: int) -> worlds.MapWorlds:
            return worlds.MapWorlds(settings, plans[index][1])

        if not self._is_test:
            generator = worlds.GeneratedWorlds(settings, list(self.plans.values()))
            count, key = settings.world_count, SPLIT_KEYS[str(settings.split)]
            if settings.split == "validation":
                count = math.ceil(VALIDATION_WORLD_FRACTION * count)

            @lru_cache(count)
            def get_generated_world(index: int) -> World:
                return generator.sample(np.random.default_rng([index, 0, key]))

            return lambda seed: get_generated_world(seed % count)
        if settings.scenarios:
            scenarios = read_scenarios(settings.scenarios, settings.map_yaw)

            @lru_cache(CACHED_SCENARIO_COUNT)
            def get_scenario_world(index: int) -> World:
                return worlds.build_scenario_world(settings, scenarios[index])

            for index in range(len(scenarios)):
                get_scenario_world(index)
            return lambda seed: get_scenario_world(seed % len(scenarios))
        if settings.pedestrians:
            tracks = read_pedestrians(settings.pedestrians)
            with prefix_errors(settings.pedestrians):
                crowd = worlds.RecordedCrowdWorlds(settings, tracks)
                crowd.sample(np.random.default_rng(0))
            return lambda seed: crowd.sample(np.random.default_rng(seed))
        if plans:
            for index, (name, _) in enumerate(plans):
                with prefix_errors(name if len(plans) > 1 else "the map"):
                    get_map_worlds(index).sample(np.random.default_rng(0))
            return lambda seed: get_map_worlds(seed % len(plans)).sample(
                np.random.default_rng(seed)
            )
        generator = worlds.GeneratedWorlds(settings, [])
        return lambda seed: generator.sample(np.random.default_rng(seed))

    def _get_kernel_arguments(self) -> tuple[Any, ...]:
        arrays = self._episodes, self._states, self._commands, self._rng_states, self._observations
        return self._scenes, *arrays, self._robot, self._lidar, self._rules

    def _reset_episodes(self, mask: np.ndarray, options: dict[str, Any]) -> None:
        if "start" in options:
            raise InputError("this task takes its starts from task.starts, not from a reset option")
        arguments = self._get_kernel_arguments()
        for env in np.flatnonzero(mask).tolist():
            world = self._worlds[env] = self._sample_world(int(self._rng_states[env]))
            dynamics.reset_episode(env, world.scene, *arguments)
            if self._is_test:
                start, goal = self._get_pose(env), self._states[["goal_x", "goal_y"]][env].item()
                known = world.scene.known_clearances
                self._planners[env] = GlobalPlanner(
                    self._robot,
                    start[:2],
                    goal,
                    self._rules.tolerance,
                    known if known.size else None,
                )
                self._planners[env].update(self._observations[env], *start)

    def _step_episodes(self, actions: np.ndarray, rewards: np.ndarray, shaping: np.ndarray) -> None:
        if not np.isfinite(actions).all():
            raise ValueError("actions must be finite")
        running_envs = np.flatnonzero(self._outcomes == RUNNING).tolist() if self._is_test else ()
        actions = np.ascontiguousarray(actions, np.float64)
        dynamics.step_episodes(actions, rewards, shaping, *self._get_kernel_arguments())
        for env in running_envs:
            self._planners[env].update(self._observations[env], *self._get_pose(env))

    def _get_pose(self, env: int) -> tuple[float, float, float]:
        return self._episodes[env].item()[:3]

    def _get_observations(self) -> np.ndarray:
        return self._observations.copy()

    def _get_info(self) -> dict[str, Any]:
        seconds, states = self._episodes["steps"] * self._robot.period, self._states
        info = super()._get_info() | {
            "collided": self._outcomes == DIED,
            "seconds": seconds,
            "min_clearance": states["min_clearance"].copy(),
            "mean_angular_acceleration": states["total_change"] / np.maximum(seconds, 1e-9),
        }
        if self._is_test and self.settings.scenarios:
            lengths = np.ones(self.num_envs)
            lengths[list(self._worlds)] = [
                world.reference_length for world in self._worlds.values()
            ]
            optimal = lengths / BARN_REFERENCE_SPEED
            scores = optimal / np.clip(seconds, 2 * optimal, 8 * optimal)
            info["barn_score"] = info["is_success"] * scores
        return info

    def get_plan(self, index: int) -> FloorPlan:
        return self._worlds[index].plan

    def _to_grid(self, index: int, positions: np.typing.ArrayLike) -> np.ndarray:
        return to_grid_points(self.get_plan(index), positions)

    def _transform_to_grid(self, index: int, points: np.ndarray) -> np.ndarray:
        """Converts `points` [n, 2] from the robot's frame to the grid of env `index`."""
        x, y, yaw = self._get_pose(index)
        cos, sin = math.cos(yaw), math.sin(yaw)
        return self._to_grid(index, points @ np.array([[cos, sin], [-sin, cos]]) + (x, y))

    def get_poses(self) -> np.ndarray:
        poses = np.zeros((self.num_envs, 3))
        for env in self._worlds:
            x, y, yaw = self._get_pose(env)
            poses[env] = *self._to_grid(env, (x, y)), yaw
        return poses

    def get_targets(self, index: int) -> np.ndarray:
        return self._to_grid(index, [self._states[["goal_x", "goal_y"]][index].item()])

    def get_people(self, index: int) -> np.ndarray:
        """Returns the grid points [person, 2] of the people's centres."""
        people = get_frame_people(self._worlds[index].scene, self._states["frame"][index])
        return self._to_grid(index, people[:, :2])

    def get_people_velocities(self, index: int) -> np.ndarray:
        """Returns the velocities [person, 2] of `get_people`, in cells per second."""
        people = get_frame_people(self._worlds[index].scene, self._states["frame"][index])
        return (self._to_grid(index, people[:, 2:4]) - self.get_people(index)) / self._robot.period

    def get_step_count(self, index: int) -> int:
        return int(self._episodes["steps"][index])

    def has_ended(self, index: int) -> bool:
        return self._outcomes[index] != RUNNING

    def _render_frame(self, index: int) -> np.ndarray:
        return render_frame(self, index, has_collided=self._outcomes[index] == DIED)

    def get_boxes(self, index: int) -> np.ndarray:
        """Returns the grid points [box, 4, 2] of the unmapped boxes' corners."""
        boxes = self._worlds[index].scene.boxes[:, None]
        signs = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
        along, across = boxes[..., 4:], boxes[..., :3:-1] * (-1, 1)
        extents = signs * boxes[..., 2:4]
        corners = boxes[..., :2] + extents[..., :1] * along + extents[..., 1:] * across
        return self._to_grid(index, corners)

    def get_footprint(self, index: int) -> np.ndarray:
        """Returns the grid points [vertex, 2] of the robot's outline."""
        robot, angles = self._robot, np.linspace(0, math.tau, 24, endpoint=False)
        outline = robot.radius * np.column_stack([np.cos(angles), np.sin(angles)])
        if not robot.radius:
            outline = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * robot[:2]
        return self._transform_to_grid(index, outline)

    def get_path(self, index: int) -> np.ndarray:
        """Returns the grid points [point, 2] of the path in the observation."""
        points = self._observations[index, layout.PATH : layout.RANGES].reshape(-1, 2)
        return self._transform_to_grid(index, points)

    def get_ray_endpoints(self, index: int) -> np.ndarray:
        """Returns the grid points of the valid returns."""
        ranges, lidar = self._observations[index, layout.RANGES :], self._lidar
        points = ranges[:, None] * np.column_stack([lidar.cosines, lidar.sines])
        return self._transform_to_grid(index, points[(ranges > 0) & (ranges < lidar.max_range)])
