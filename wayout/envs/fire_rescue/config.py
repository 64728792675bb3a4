from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from gymnasium import Space, spaces
from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from wayout.common.config import NonNegativeFloat, Number, PositiveInt, UnitInterval
from wayout.common.errors import InputError
from wayout.envs.core.exit_config import ExitSettings
from wayout.envs.maps.floor_plan import EXIT, FREE, VICTIM, Cell, FloorPlan
from wayout.envs.maps.reachability import CellIndices
from wayout.envs.maps.regions import Point
from wayout.envs.maps.transforms import inflate_obstacles

# Extinction coefficients, in 1/m. Visibility is about 3 / extinction: 8 m and 3 m.
SMOKE_EXTINCTIONS = {"none": 0.0, "light": 0.375, "heavy": 1.0}
MAX_MISSION_FREE_CELLS = 8000


def _make_union_validator(accepted_forms: str) -> WrapValidator:
    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValueError:
            raise ValueError(f"expected {accepted_forms}, got {value!r:.80}") from None

    return WrapValidator(validate)


Victim = Annotated[Literal["random", "none"] | Point, _make_union_validator("X,Y, random or none")]
Smoke = Annotated[
    Literal["none", "light", "heavy"] | Annotated[NonNegativeFloat, Field(le=10)],
    _make_union_validator("none, light, heavy, or an extinction from 0 to 10 per metre"),
]


class FireSettings(ExitSettings):
    """A robot with a camera that enters at an exit and searches for a trapped victim."""

    env_id = "wayout/FireRescue-v0"
    env_class = "wayout.envs.fire_rescue.env:FireRescueVectorEnv"
    built_in_plan = "fire-10x10.txt"
    character_size = 1.0
    finest_default_cell = 0.5
    action_space = spaces.Discrete(4)
    hidden_keys = ("victim",)
    coordinate_keys = (*ExitSettings.coordinate_keys, "victim")
    min_refined_cell_size = 0.2
    max_free_cells = 10_000_000

    name: Literal["fire"] = "fire"
    """Selects the fire rescue task."""
    cell_size: Annotated[Number, Field(ge=0.2, le=2)] | None = None
    """The cell size to which a ROS map is resampled; in other formats, the size of one character or
    pixel. It is also the length of a move. Unit: m."""
    mission: bool = False
    """Whether the robot must search for the victim and report their cell. Otherwise it must reach a
    victim at a fixed position."""
    victim: Victim | None = None
    """The victim's position as X,Y, or in a mission `random` or `none`. By default it is random in
    a mission, and otherwise the plan's V."""
    smoke: Smoke = "none"
    """The smoke's density: `none`, `light` (about 8 m of visibility), `heavy` (3 m), or an
    extinction coefficient. Unit: 1/m."""
    noise: UnitInterval = 0.025
    """The standard deviation of each pixel's noise, as a fraction of white."""
    clutter: Annotated[NonNegativeFloat, Field(le=10)] = 0.25
    """In a mission, the density of objects on the floor. Unit: 1/m²."""
    fire: bool = True
    """In a mission, whether one of the obstacles burns."""
    max_steps: PositiveInt | None = None
    """The step count after which an episode is truncated. By default it is 4 per free cell in a
    mission, and otherwise the plan's width x height, at least 100. Unit: steps."""
    step_reward: Number = 0.0
    """The reward for each step that has no other reward."""
    hidden_wall_reward: Number = -1.0
    """The reward for a move into a cell that looks free but is impassable."""
    danger_reward: Number = -1.0
    """The reward for entering a fire, which ends the episode."""
    victim_reward: Number = 1.0
    """The reward for reaching the victim, or for a correct report."""
    mistake_reward: Number = -1.0
    """The reward for a wrong report."""

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.starts or self.progress_shaping:
            raise ValueError(
                "the robot enters at the exit: starts and progress_shaping do not apply"
            )
        if isinstance(self.victim, str) and not self.mission:
            raise ValueError(f"victim: {self.victim} needs a mission; otherwise give X,Y")
        return self

    def get_evaluation_batch_size(self, cell_count: int) -> int:
        return min(super().get_evaluation_batch_size(cell_count), 64)

    def get_route_settings(self, diagonal: bool) -> ExitSettings:
        raise InputError("a fire run gives its routes through `wayout rescue`")

    def get_extinction(self) -> float:
        return SMOKE_EXTINCTIONS[self.smoke] if isinstance(self.smoke, str) else self.smoke

    def fit_plan(self, plan: FloorPlan) -> FloorPlan:
        plan = super().fit_plan(plan)
        victims = self.find_victim_cells(plan, self.find_entrance(plan)[1])
        cells = np.where(plan.cells == VICTIM, np.uint8(FREE), plan.cells)
        if not self.mission:
            cells[tuple(victims[0])] = VICTIM
        return replace(plan, cells=cells)

    def _describe_size_violation(self, plan: FloorPlan) -> str | None:
        if self.mission and plan.free_cell_count > MAX_MISSION_FREE_CELLS:
            limit = MAX_MISSION_FREE_CELLS
            return f"{plan.free_cell_count:,} free cells are past a mission's limit of {limit:,}"
        return super()._describe_size_violation(plan)

    def _get_markers(self, plan: FloorPlan) -> Sequence[CellIndices]:
        if isinstance(self.victim, tuple):
            return [self._get_point_marker(plan, self.victim, "victim")]
        rows, columns = np.nonzero(plan.cells == VICTIM)
        return [(rows, columns)] if len(rows) and not self.mission else []

    def _get_entrance(self, fitted: FloorPlan) -> tuple[int, int] | None:
        return self.find_entrance(fitted)[0]

    def _describe_start_remedy(self) -> str:
        return (
            "fix the person's position with task.victim=X,Y (this task has no task.starts, and "
            "only the exit by which the robot enters counts)"
        )

    def find_entrance(self, plan: FloorPlan) -> tuple[tuple[int, int], np.ndarray]:
        """Returns the exit cell where the robot enters, and the mask of cells it can reach."""
        from scipy import ndimage

        cells = inflate_obstacles(plan, self.radius, moves_freely=False).cells
        labels, _ = ndimage.label(cells <= EXIT)
        exits = np.argwhere(cells == EXIT)
        if not len(exits):
            raise InputError(f"a robot of radius {self.radius:g} m fits through no exit")
        row, column = exits[np.bincount(labels.ravel())[labels[tuple(exits.T)]].argmax()].tolist()
        is_reachable = labels == labels[row, column]
        if not (is_reachable & (plan.cells != EXIT)).any():
            raise InputError(f"no free cell can reach an exit, with cells of {plan.cell_size:g} m")
        return (row, column), is_reachable

    def find_victim_cells(self, plan: FloorPlan, is_reachable: np.ndarray) -> np.ndarray:
        """Returns the cells where the victim may be, as [cell, (row, column)]."""
        is_inside = is_reachable & (plan.cells != EXIT)
        if self.victim == "none":
            return np.empty((0, 2), np.int64)
        if self.victim == "random" or (self.mission and self.victim is None):
            return np.argwhere(is_inside)
        marks = plan.get_cell_centers(np.argwhere(plan.cells == VICTIM))
        if self.victim is None and len(marks) != 1:
            raise InputError(f"the plan marks {len(marks)} people (V); name one with task.victim")
        point = self.victim or tuple(marks[0])
        if plan.cells[plan.get_open_cell(point, "victim")] == EXIT:
            raise InputError(f"victim {point[0]:g},{point[1]:g} is in an exit, and so not trapped")
        return np.array([self.get_reachable_cell(plan, is_inside, point, "victim")])

    def get_reachable_cell(
        self, plan: FloorPlan, is_reachable: np.ndarray, point: tuple[float, float], role: str
    ) -> Cell:
        """Returns the cell at the user's X,Y `point`, or raises InputError that names `role`."""
        if not is_reachable[cell := plan.get_open_cell(point, role)]:
            robot = f", for a robot of radius {self.radius:g} m" if self.radius else ""
            raise InputError(
                f"{role} {point[0]:g},{point[1]:g} is cut off from the exit by which the robot "
                f"enters{robot}"
            )
        return cell

    def _describe_spaces(self, observation_space: Space, action_space: Space) -> dict[str, Any]:
        camera = (
            "grey, 100 x 100, 90 degrees wide, 0.8 m above the floor, with the horizon at row 42"
        )
        if self.mission:
            return {"observation": "one look", "camera": camera}
        return {
            "observation": "the last three frames as channels, oldest first",
            "camera": camera,
            "action": "one cell: 0 right, 1 left, 2 up, 3 down, on the plan's image",
        }
