"""The settings of the navigation task. All are in SI units, except the lidar's field of view."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, Self

import numpy as np
from gymnasium import Space, spaces
from pydantic import Field, model_validator

from wayout.common.config import (
    NonNegativeFloat,
    NonNegativeInt,
    Number,
    PositiveFloat,
    PositiveInt,
    Settings,
    UnitInterval,
)
from wayout.common.errors import InputError
from wayout.envs.core.config import TaskSettings
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.maps.floor_plan import DANGER, EXIT, START, FloorPlan
from wayout.envs.maps.regions import Point, Regions
from wayout.envs.maps.transforms import mark_regions, resample_metric_plan
from wayout.envs.navigation import stored_inputs
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.readers import read_pedestrians, read_scenarios

# The defaults of `goal_tolerance` and of the shortest `time_limit`, by the kind of episode.
GOAL_TOLERANCE, SCENARIO_GOAL_TOLERANCE = 0.5, 1.0
TIME_LIMIT, SCENARIO_TIME_LIMIT, CROWD_TIME_LIMIT = 30.0, 100.0, 20.0
TIME_LIMIT_FACTOR = 4

Length = Annotated[PositiveFloat, Field(le=5)]
RayCount = Annotated[PositiveInt, Field(ge=16, le=10_000)]
WorldKind = Literal["clutter", "rooms", "crowd", "map"]
WORLD_FREQUENCIES: dict[WorldKind, float] = {
    "clutter": 0.27,
    "rooms": 0.18,
    "crowd": 0.55,
    "map": 0.3,
}


class RobotSettings(Settings):
    """A differential-drive robot. The defaults describe a Clearpath Jackal."""

    length: Length = 0.46
    """The length of the rectangular footprint. Unit: m."""
    width: Length = 0.42
    """The width of the rectangular footprint. Unit: m."""
    radius: Length | None = None
    """If set, the footprint is a disc of this radius instead of the rectangle. Unit: m."""
    min_speed: Annotated[Number, Field(ge=-10, le=0)] = -0.3
    """The fastest reverse speed, as a negative number; 0 forbids reversing. Unit: m/s."""
    max_speed: Annotated[Number, Field(ge=0.01, le=10)] = 2.0
    """The fastest forward speed. Unit: m/s."""
    max_turn_rate: Annotated[PositiveFloat, Field(le=20)] = 2.0
    """The largest angular velocity. Unit: rad/s."""
    max_acceleration: PositiveFloat = 3.0
    """The largest linear acceleration and deceleration. Unit: m/s^2."""
    max_angular_acceleration: PositiveFloat = 6.0
    """The largest angular acceleration. Unit: rad/s^2."""
    control_rate: Annotated[Number, Field(ge=1, le=100)] = 10.0
    """The rate of scans and commands. Unit: Hz."""

    def to_robot(self) -> Robot:
        footprint = (0, 0, self.radius) if self.radius else (self.length / 2, self.width / 2, 0)
        speeds = self.min_speed, self.max_speed, self.max_turn_rate
        accelerations = self.max_acceleration, self.max_angular_acceleration
        return Robot(*map(float, (*footprint, *speeds, *accelerations, 1 / self.control_rate)))


class LidarSettings(Settings):
    """A planar lidar at the robot's centre, whose field of view is centred on the heading."""

    rays: RayCount = 720
    """The number of rays in a scan."""
    training_rays: RayCount | None = None
    """The number of rays in training and validation. By default there is one per 2 degrees, which
    is the resolution of a policy's features, and at most `rays`."""
    field_of_view: Annotated[Number, Field(ge=30, le=360)] = 270.0
    """The angle that a scan covers. Unit: degrees."""
    max_range: Annotated[Number, Field(ge=0.5, le=100)] = 10.0
    """The distance beyond which a ray has no return. Unit: m."""

    def get_angles(self, is_training: bool) -> np.ndarray:
        """Returns each ray's bearing in radians. A full turn does not repeat its first ray."""
        has_endpoint, half = self.field_of_view < 360, math.radians(self.field_of_view) / 2
        default_count = min(round(self.field_of_view / 2) + has_endpoint, self.rays)
        count = (self.training_rays or default_count) if is_training else self.rays
        return np.linspace(-half, half, count, endpoint=has_endpoint)


class ImperfectionSettings(Settings):
    """Errors of the sensor and the drive. The delay and the gains are drawn for each episode."""

    range_noise: Annotated[NonNegativeFloat, Field(le=1)] = 0.02
    """The standard deviation of a range. Unit: m."""
    dropout: Annotated[UnitInterval, Field(le=0.9)] = 0.01
    """The probability that a ray's reading is invalid."""
    max_delay: Annotated[NonNegativeInt, Field(le=10)] = 1
    """A command takes effect after a delay from 0 to this. Unit: control periods."""
    gain_error: Annotated[UnitInterval, Field(le=0.9)] = 0.1
    """Each commanded velocity is multiplied by a gain within this of 1."""


class NavigationSettings(PlanSettings):
    """A robot with a lidar follows a global planner's path to a goal, without touching anything."""

    env_id = "wayout/Navigation-v0"
    env_class = "wayout.envs.navigation.env:NavigationVectorEnv"
    character_size = 0.25
    coordinate_keys = ("goal", "exits", "dangers", "starts", *PlanSettings.coordinate_keys)
    hidden_keys = ("scenarios", "pedestrians")
    test_file_keys = ("scenarios", "pedestrians")
    test_source_keys = (*test_file_keys, "map", "worlds")
    replaced_keys = ("worlds",)
    has_variable_observation_size = True
    has_motion_metrics = True
    episode_plot_module = "wayout.envs.navigation.plots"

    name: Literal["navigation"] = "navigation"
    """Selects the navigation task."""
    map: Path | None = None
    """A floor plan, or a directory of them. Test episodes are played on it, and parts of it join
    the generated training worlds. By default all worlds are generated. A character of a text plan,
    or a pixel of a picture, is 0.25 m unless `cell_size` is set."""
    scenarios: Path | None = None
    """A CSV file of test episodes, with the columns map, start_x, start_y, start_yaw, goal_x,
    goal_y and reference_length. The planner is not given their maps. Training never reads it."""
    pedestrians: Path | None = None
    """A CSV file of recorded people, with the columns time, person, x and y. Test episodes cross
    this crowd on an open floor. Training never reads it."""
    split: Literal["training", "validation", "test"] | None = None
    """The episodes to play. Training and validation use `world_count` worlds each, fewer rays, and
    a planner that ignores scans. `gymnasium.make` plays test episodes by default."""

    robot: RobotSettings = Field(default_factory=RobotSettings)
    """The footprint and the limits."""
    lidar: LidarSettings = Field(default_factory=LidarSettings)
    """The sensor."""
    imperfections: ImperfectionSettings = Field(default_factory=ImperfectionSettings)
    """The errors of the sensor and the drive."""

    goal: Point | None = None
    """The goal on `map`, as X,Y. By default it is the nearest exit, or without exits random."""
    exits: Regions = Field(default_factory=list)
    """Regions that are exits, in addition to the plan's own."""
    dangers: Regions = Field(default_factory=list)
    """Regions that count as obstacles, in addition to the plan's own danger zones."""
    starts: Regions = Field(default_factory=list)
    """Regions where test episodes start, in addition to the plan's own. By default any."""
    goal_tolerance: Annotated[Number, Field(ge=0.1, le=5)] | None = None
    """An episode succeeds within this distance of the goal: by default 0.5, or 1 with `scenarios`.
    Unit: m."""
    time_limit: Annotated[PositiveFloat, Field(le=100_000)] | None = None
    """The time after which an episode is truncated. By default it is 30 or, if more, 4 times the
    shortest path's time at top speed; 100 with `scenarios`; and 20 with `pedestrians`. Unit: s."""
    max_steps: PositiveInt | None = None
    """If set, it replaces `time_limit`. Unit: steps."""
    path_lengths: tuple[PositiveFloat, PositiveFloat] = (10.0, 60.0)
    """The range of the shortest path's length between a random start and goal on `map`. On a small
    map, the minimum is half of the longest path to the goal. Unit: m."""
    box_density: Annotated[NonNegativeFloat, Field(le=1)] = 0.04
    """The number of unmapped boxes, with sides of 0.3 to 0.8 m, per area of `map`. Unit: 1/m^2."""

    worlds: dict[WorldKind, NonNegativeFloat] = Field(default_factory=WORLD_FREQUENCIES.copy)
    """The relative frequency of each kind of generated world. `map` counts only with a map."""
    world_count: Annotated[PositiveInt, Field(le=5000)] = 1000
    """The number of training worlds, each of which takes about 0.4 MB."""

    step_reward: Number = -0.02
    """The reward for each step that has no other reward."""
    goal_reward: Number = 3.0
    """The reward for reaching the goal."""
    collision_reward: Number = -15.0
    """The reward for a collision, which ends the episode."""
    progress_shaping: NonNegativeFloat = 0.15
    """The shaping reward for progress, per distance of one step at top speed. Progress above
    half of top speed earns 40% of it. Only the learner gets shaping."""
    clearance_shaping: NonNegativeFloat = 0.5
    """The shaping penalty for a step at zero clearance. It vanishes at 0.25 m from an obstacle,
    and at 0.6 m from a person. At low speed, that of an obstacle falls to a fifth."""
    anticipation_shaping: NonNegativeFloat = 0.35
    """The shaping penalty for a step that grazes an obstacle at 1 m/s, which grows with the square
    of the speed, and for one that would touch a person 0.5 s later."""
    smoothness_shaping: NonNegativeFloat = 0.12
    """The shaping penalty for a step at the largest angular acceleration."""
    stall_shaping: NonNegativeFloat = 0.15
    """The shaping penalty for a step after the robot has made no progress for several seconds.
    It and `reverse_shaping` do not apply within 2 m of a person."""
    reverse_shaping: NonNegativeFloat = 0.15
    """The shaping penalty for a step at the fastest reverse speed, where the lidar may be blind."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.scenarios and self.pedestrians:
            raise ValueError("scenarios and pedestrians each define the test episodes; set one")
        if self.path_lengths[0] >= self.path_lengths[1]:
            raise ValueError(f"path_lengths must be [minimum, maximum], got {self.path_lengths}")
        if not any(self.worlds.values()):
            raise ValueError("worlds needs a positive frequency")
        return self

    @property
    def action_space(self) -> spaces.Box:  # type: ignore[override]
        robot = self.robot
        bounds = (robot.min_speed, -robot.max_turn_rate), (robot.max_speed, robot.max_turn_rate)
        return spaces.Box(*np.array(bounds, np.float32))

    def is_test(self) -> bool:
        return self.split in (None, "test")

    def get_goal_tolerance(self) -> float:
        uses_scenarios = self.scenarios and self.is_test()
        return self.goal_tolerance or (
            SCENARIO_GOAL_TOLERANCE if uses_scenarios else GOAL_TOLERANCE
        )

    def get_step_limit(self, shortest_length: float) -> int:
        seconds = max(TIME_LIMIT, TIME_LIMIT_FACTOR * shortest_length / self.robot.max_speed)
        if self.is_test() and (self.scenarios or self.pedestrians):
            seconds = SCENARIO_TIME_LIMIT if self.scenarios else CROWD_TIME_LIMIT
        step_count = (self.time_limit or seconds) * self.robot.control_rate
        return self.max_steps or math.ceil(step_count - 1e-6)

    def for_split(self, split: str) -> Self:
        return self.model_copy(update={"split": self.split or split})

    def has_episode_goals(self) -> bool:
        return True

    def binds_policy_to_grid(self) -> bool:
        return False

    def get_evaluation_batch_size(self, cell_count: int) -> int:
        if not self.is_test():
            return 256
        # Each env has its own planner, whose grids take about 2 kB per square metre.
        areas = [plan.cells.size * plan.cell_size**2 for plan in self.fit_plans().values()]
        return int(np.clip(500_000 / max(areas, default=1), 8, 32))

    def read_maps(self) -> dict[str, FloorPlan]:
        if self.map and not self.has_map_directory():
            return super().read_maps()
        if keys := [key for key in self.coordinate_keys if getattr(self, key)]:
            raise InputError(f"task.{keys[0]} refers to one plan: give a --map")
        return self._read_map_directory()

    def describe_fixed_observation_size(self) -> str:
        return f"set task.lidar.training_rays={self.lidar.rays}, or use ddpg's memory: navigation"

    def hash_test_file(self) -> str | None:
        if self.scenarios:
            return stored_inputs.hash_scenarios(read_scenarios(self.scenarios, self.map_yaw))
        if self.pedestrians:
            return stored_inputs.hash_tracks(read_pedestrians(self.pedestrians))
        return None

    def store_test_file(self, directory: Path) -> dict[str, str]:
        if self.scenarios:
            scenarios = read_scenarios(self.scenarios, self.map_yaw)
            return {"scenarios": stored_inputs.store_scenarios(scenarios, directory)}
        if self.pedestrians:
            return {"pedestrians": stored_inputs.store_pedestrians(self.pedestrians, directory)}
        return {}

    def adjust_test_seeds(self, seeds: np.ndarray) -> np.ndarray:
        """Plays the n scenarios or maps in turn: a seed plays the one at index seed % n."""
        count = len(self.read_maps()) if self.has_map_directory() else 1
        if self.scenarios:
            count = len(read_scenarios(self.scenarios, self.map_yaw))
        return seeds - seeds % count + np.arange(len(seeds)) % count

    def describe_test_episodes(
        self, trained_tasks: list[TaskSettings], episode_count: int
    ) -> str | None:
        if self.get_test_file() and not self.is_test():
            return f"task.split={self.split} does not play {self.get_test_file()}."
        if self.scenarios:
            count = len(read_scenarios(self.scenarios, self.map_yaw))
            return _describe_scenario_coverage(count, episode_count)
        if self.pedestrians or not self.has_map_directory():
            return None
        fingerprints = {plan.compute_fingerprint() for plan in self.read_maps().values()}
        trained_plans = [plan for task in trained_tasks for plan in task.read_maps().values()]
        trained = fingerprints & {plan.compute_fingerprint() for plan in trained_plans}
        note = f"Playing all of the directory's {len(fingerprints):,} plans."
        return note + (f" {len(trained):,} of them were given to training." if trained else "")

    def get_route_settings(self, diagonal: bool) -> NoReturn:
        raise InputError(
            "a navigation policy drives a robot, and plans no route; to drive to a goal, run "
            "`wayout evaluate RUN --map MAP task.goal=X,Y --out DIR`"
        )

    def fit_plan(self, plan: FloorPlan) -> FloorPlan:
        """Keeps the file's resolution, unless `cell_size` is set."""
        plan = self.edit_plan(plan)
        for kind, regions in ((START, self.starts), (EXIT, self.exits), (DANGER, self.dangers)):
            plan = mark_regions(plan, regions, kind)
        if self.cell_size and plan.origin:
            return resample_metric_plan(plan, self.cell_size)
        return plan

    def _get_unwrapped_arguments(self) -> tuple[str, dict[str, Any]]:
        env_id, arguments = super()._get_unwrapped_arguments()
        return env_id, arguments | {"split": self.split or "training"}

    def get_example_observations(self, observation_space: Space) -> np.ndarray | None:
        """A deployed policy reads the lidar's whole scan, not the fewer rays of training."""
        if observation_space.shape != (layout.RANGES + len(self.lidar.get_angles(True)),):
            return super().get_example_observations(observation_space)
        return np.zeros((1, layout.RANGES + self.lidar.rays), np.float32)

    def _describe_spaces(self, observation_space: Space, action_space: Space) -> dict[str, Any]:
        return {
            "observation": layout.__doc__,
            "action": "the linear velocity in m/s, and the angular velocity in rad/s",
            "robot": self.robot.model_dump(),
            "lidar": self.lidar.model_dump(),
        }


def _describe_scenario_coverage(scenario_count: int, episode_count: int) -> str | None:
    repeat_count, remainder = divmod(episode_count, scenario_count)
    if not remainder:
        return None
    return (
        f"{episode_count:,} episodes play the first {remainder:,} of the {scenario_count:,} "
        f"scenarios {'once more than the others' if repeat_count else 'only'}; to weigh all "
        f"equally, use --episodes {(repeat_count + 1) * scenario_count}."
    )
