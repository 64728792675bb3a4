from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from gymnasium import Space, spaces
from pydantic import Field

from wayout.common.config import NonNegativeFloat, Number, PositiveFloat, PositiveInt, Settings
from wayout.common.errors import InputError
from wayout.envs.core.exit_config import ExitSettings
from wayout.envs.maps.floor_plan import DANGER, EXIT, FloorPlan

SPREADING_FIRE_VARIANT = "evacuation with a fire"
WALL_READING, DANGER_READING, EXIT_READING, SMOKE_READING = READINGS = (0, 1, 2, 3)
# Each fire has an arrival time for every open cell, and each forecast a deadline per cell and exit.
MAX_FIRE_CELLS, MAX_FIRE_DEADLINES = 2_000_000, 20_000_000


class FireSpreadSettings(Settings):
    """A spreading fire. Distances are shortest paths through free space from its origin."""

    first_radius: NonNegativeFloat = 1.0
    """The distance that the flames have spread when an episode starts. Unit: m."""
    speed: PositiveFloat = 0.46
    """The distance that the flames spread in each step. Unit: m/step."""
    smoke_lead: NonNegativeFloat = 7.0
    """The distance by which smoke is ahead of the flames. Unit: m."""
    smoke_sight: PositiveFloat = 1.5
    """The length of smoke after which a ray ends. Unit: m."""


class EvacuationSettings(ExitSettings):
    """A robot that moves continuously, and steers to an exit by its range sensors."""

    env_id = "wayout/Evacuation-v0"
    env_class = "wayout.envs.evacuation.env:EvacuationVectorEnv"
    built_in_plan = "evacuation-20x10.txt"
    character_size = 0.25
    finest_default_cell = 0.1
    action_space = spaces.Box(-1, 1, (2,), np.float32)
    is_continuous = True
    step_limit_keys = ("max_steps", "max_move")
    plot_functions = ("wayout.envs.evacuation.plots:draw_survival",)

    name: Literal["evacuation"] = "evacuation"
    """Selects the evacuation task."""
    max_steps: PositiveInt = 200
    """The step count after which an episode is truncated. Unit: steps."""
    wall_reward: Number = -1.0
    """The reward that is added to `step_reward` when the robot touches a wall."""
    exit_reward: Number = 200.0
    """The reward for reaching an exit."""
    ray_angles: Annotated[list[Number], Field(min_length=1, max_length=4096)] = Field(
        default_factory=lambda: [-60.0, -30.0, 0.0, 30.0, 60.0, 150.0, 210.0]
    )
    """The direction of each range sensor, anticlockwise from the heading. Unit: degrees."""
    ray_count: Annotated[PositiveInt, Field(le=4096)] | None = None
    """If set, this many rays, spread evenly over `ray_span`, replace `ray_angles`."""
    ray_span: Annotated[PositiveFloat, Field(le=360)] = 360.0
    """The field of view of the `ray_count` rays, centred on the heading. Unit: degrees."""
    ray_range: PositiveFloat = 20.0
    """The maximum range of a ray. Unit: m."""
    ray_noise: NonNegativeFloat = 0.0
    """The standard deviation of the Gaussian noise on each measured distance. Unit: m."""
    max_move: PositiveFloat = 0.5
    """The longest forward move in one step. Unit: m."""
    max_turn: Annotated[PositiveFloat, Field(le=180)] = 45.0
    """The largest turn in one step. Unit: degrees."""
    travel_shaping: NonNegativeFloat = 0.0
    """The shaping penalty for each metre driven. Only the learner gets it; reported returns exclude
    it."""
    fire: FireSpreadSettings | None = None
    """If set, a fire starts at a random position and spreads. `{}` selects the defaults."""

    @property
    def variant(self) -> str:
        return SPREADING_FIRE_VARIANT if self.fire else self.name

    @classmethod
    def get_env_class(cls, arguments: Mapping[str, object]) -> str:
        if arguments.get("fire") is None:
            return cls.env_class
        return "wayout.envs.evacuation.spreading_fire_env:SpreadingFireVectorEnv"

    def is_state_pose(self) -> bool:
        return not self.fire

    def get_route_settings(self, diagonal: bool) -> ExitSettings:
        if self.fire:
            raise InputError("its routes depend on a fire; `wayout evaluate --out DIR` draws some")
        return self

    def _get_builtin_plan(self) -> str:
        return "offices-24x16.txt" if self.fire else self.built_in_plan

    def binds_policy_to_grid(self) -> bool:
        return False

    def _describe_size_violation(self, plan: FloorPlan) -> str | None:
        from scipy import ndimage

        if not self.fire:
            return None
        if (open_count := np.count_nonzero(plan.cells <= DANGER)) > MAX_FIRE_CELLS:
            return f"{open_count:,} open cells are past task.fire's limit of {MAX_FIRE_CELLS:,}"
        deadline_count = int(open_count) * ndimage.label(plan.cells == EXIT)[1]
        if deadline_count > (limit := MAX_FIRE_DEADLINES):
            return f"open cells x exits is {deadline_count:,}, past task.fire's limit of {limit:,}"
        return None

    def get_ray_angles(self) -> list[float]:
        """Returns the rays' directions, in degrees anticlockwise from the heading."""
        if self.ray_count is None:
            return self.ray_angles
        half_span = self.ray_span / 2 * (self.ray_count > 1)
        return np.linspace(
            -half_span, half_span, self.ray_count, endpoint=self.ray_span < 360
        ).tolist()

    def get_nan_rule(self, observation_space: Space) -> tuple[np.ndarray | None, str]:
        if self._find_observation_wrappers():
            return None, ""
        values = np.zeros(spaces.flatdim(observation_space), np.float32)
        values_per_ray = 4 if self.fire else 3
        values[EXIT_READING : values_per_ray * len(self.get_ray_angles()) : values_per_ray] = 1.0
        rule = " A NaN distance to an exit is the exception: it is read as 1, no exit in sight."
        return values, rule

    def _describe_spaces(self, observation_space: Space, action_space: Space) -> dict[str, Any]:
        observation = (
            "ray by ray: the distance to the first wall, danger and exit on it, divided by "
            "ray_range; 1 where it meets none. Walls and exits stop a ray."
        )
        if self.fire:
            observation += (
                " Each ray has a fourth distance, at which smoke ended it. Last come x and y, as "
                "fractions of the plan's size from its lower left corner, and the heading's cosine "
                "and sine."
            )
        return {
            "observation": observation,
            "ray_angles": self.get_ray_angles(),
            "ray_range": self.ray_range,
            "ray_noise": self.ray_noise,
            "action": "two numbers in [-1, 1]: first turn by action[1] x max_turn, and then move "
            "forward by (action[0] + 1) / 2 x max_move",
            "max_move": self.max_move,
            "max_turn": self.max_turn,
            "radius": self.radius,
            "units": "metres and degrees",
            "frame": "the robot's centre; angles are anticlockwise from its heading",
        }
