"""The settings of tasks on a floor plan: which plan is read, and how it is fitted to a grid."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from gymnasium import Space
from pydantic import Field, PrivateAttr

from wayout.common.config import NonNegativeFloat, Number
from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.config import TaskSettings
from wayout.envs.maps.cell_size import iter_cell_sizes, select_cell_size
from wayout.envs.maps.floor_plan import MAX_CELLS, FloorPlan
from wayout.envs.maps.reachability import (
    CellIndices,
    Reachability,
)
from wayout.envs.maps.readers import MapYaw, read_plan
from wayout.envs.maps.readers.directories import read_directory
from wayout.envs.maps.regions import Regions
from wayout.envs.maps.transforms import (
    clear_openings,
    remove_thin_walls,
    resample_plan,
)

BUILT_IN_PLANS = Path(__file__).parents[1] / "maps" / "plans"
# Plots show this many episodes on one plan, or in separate panels. They must fit in one batch.
MAX_PLOTTED_EPISODES, MAX_PLOT_PANELS = 50, 6
CHARACTER_FORMATS = (".txt", ".map")
# The settings that decide a task's grid, and what is reachable on it.
GEOMETRY_KEYS = {
    *("name", "cell_size", "openings", "min_wall_thickness", "radius", "view", "mission"),
    *("exits", "dangers", "starts", "victim", "source", "fire"),
}

# Selected cell sizes by plan and settings, since a command builds its envs many times.
_cell_size_cache: dict[tuple[str, str], float] = {}


class PlanSettings(TaskSettings):
    """The settings of every task on a floor plan."""

    has_plans = True
    env_id: ClassVar[str]
    env_class: ClassVar[str]
    """The task's `BaseVectorEnv`, as `module:Class`, so that reading a spec imports no kernel."""
    built_in_plan: ClassVar[str]
    """The file in `maps/plans` that is used without `map`."""
    character_size: ClassVar[float]
    """The default size of a character or pixel, in metres."""
    finest_default_cell: ClassVar[float]
    """The default cell size on a ROS map, in metres, unless it would close a passage."""
    action_space: ClassVar[Space]
    field_plot_function: ClassVar[str | None] = None
    """The `module:function` that draws an episode's scalar field behind its route."""
    episode_plot_module: ClassVar[str | None] = None
    """A module that implements `EpisodePlots`, whose plots replace the common ones."""
    is_continuous: ClassVar[bool] = False
    """Whether the robot can be anywhere in a cell, or steps between centres along the axes."""
    hidden_keys: ClassVar[tuple[str, ...]] = ()
    """The settings that reveal hidden state. They are None in the copy that agents get."""
    coordinate_keys: ClassVar[tuple[str, ...]] = ("openings", "min_wall_thickness")
    min_refined_cell_size: ClassVar[float] = 0.001
    """The lower bound on an automatically selected cell size, in metres."""
    max_free_cells: ClassVar[int] = MAX_CELLS
    step_limit_keys: ClassVar[tuple[str, ...]] = ("max_steps",)
    """The settings that determine how far the robot can move in one episode."""

    map: Path | None = None
    """The floor plan: a text plan, a Moving AI map, an image or a ROS map's YAML file. By default
    it is the task's built-in plan."""
    map_yaw: MapYaw = "apply"
    """Whether the yaw of a ROS map's origin rotates the map. Nav2's AMCL and static layer ignore
    it."""
    cell_size: Annotated[Number, Field(ge=0.001, le=100)] | None = None
    """The cell size to which a ROS map is resampled; in other formats, the size of one character or
    pixel. By default the task selects it. Unit: m."""
    openings: Regions = Field(default_factory=list)
    """Regions whose walls and unknown space are cleared, such as a door that is drawn closed."""
    min_wall_thickness: NonNegativeFloat = 0.0
    """Lines thinner than this, such as door arcs, are removed from the plan. Unit: m on a ROS map,
    otherwise cells."""
    step_reward: Number = -1.0
    """The reward for each step that has no other reward."""
    # Copies share this cache, so a command validates and plays the same snapshot of a directory.
    _plans_by_directory: dict[Path, dict[str, FloorPlan]] = PrivateAttr(default_factory=dict)

    @classmethod
    def get_env_class(cls, arguments: Mapping[str, object]) -> str:
        """Returns the `module:Class` of the variant that the env's keyword `arguments` select."""
        return cls.env_class

    def has_episode_goals(self) -> bool:
        """Whether each episode has its own goal, rather than the plan's exits."""
        return False

    def is_state_pose(self) -> bool:
        """Whether the robot's pose is an episode's whole state, so that it has a value map."""
        return False

    def read_map(self) -> FloorPlan:
        if self.has_map_directory():
            raise InputError(
                f"{self.map}: is a directory; only a maze with a view takes many plans"
            )
        path = self.map or BUILT_IN_PLANS / self._get_builtin_plan()
        plan = read_plan(path, self.map_yaw)
        return replace(plan, is_image=False) if path.suffix.lower() in CHARACTER_FORMATS else plan

    def _get_builtin_plan(self) -> str:
        return self.built_in_plan

    def get_evaluation_batch_size(self, cell_count: int) -> int:
        return min(max(2**27 // cell_count, MAX_PLOTTED_EPISODES), 1024)

    def exclude_plans_of(self, trained_tasks: list[TaskSettings], /) -> Self:
        """Returns the task without the plans that trained or selected these tasks' policies."""
        return self

    def describe_test_episodes(
        self, trained_tasks: list[TaskSettings], episode_count: int
    ) -> str | None:
        """Returns a note on what an evaluation of these tasks' policies plays, if it needs one."""
        if not self.has_map_directory():
            return None
        names = self.for_split("test").get_active_maps()
        note = f"Playing {len(names):,} of the directory's {len(self.read_maps()):,} plans: "
        return shorten(note + ", ".join(sorted(names)), 300)

    def has_map_directory(self) -> bool:
        return self.map is not None and self.map.expanduser().is_dir()

    def read_maps(self) -> dict[str, FloorPlan]:
        return {"plan": self.read_map()}

    def _read_map_directory(self) -> dict[str, FloorPlan]:
        """Returns the plans in the directory `map`, or none if `map` is unset."""
        if self.map and self.map not in self._plans_by_directory:
            self._plans_by_directory[self.map] = read_directory(self.map.expanduser(), self.map_yaw)
        return self._plans_by_directory[self.map] if self.map else {}

    def get_active_maps(self) -> dict[str, FloorPlan]:
        """Returns the plans that episodes are played on, by name."""
        return self.read_maps()

    def fit_plans(self, plans: dict[str, FloorPlan] | None = None) -> dict[str, FloorPlan]:
        fitted = {}
        for name, plan in (self.get_active_maps() if plans is None else plans).items():
            with prefix_errors(name) if name != "plan" else nullcontext():
                fitted[name] = self.fit_plan(plan)
        return fitted

    def fit_plan(self, plan: FloorPlan) -> FloorPlan:
        """Returns `plan` with the task's regions applied, at the task's cell size."""
        edited = self.edit_plan(plan)
        fitted = resample_plan(edited, self._resolve_cell_size(plan, edited))
        if fitted.cell_size != edited.cell_size:
            self._check_resampled_plan(edited, fitted)
        if violation := self._describe_size_violation(fitted):
            raise InputError(f"{violation}; on a ROS map, raise task.cell_size")
        return fitted

    def edit_plan(self, plan: FloorPlan) -> FloorPlan:
        """Applies the task's scale and regions to `plan`, at the file's own resolution."""
        plan = self._apply_wall_edits(plan)
        if plan.origin is None:
            return replace(plan, cell_size=self.cell_size or self.character_size)
        return plan

    def _apply_wall_edits(self, plan: FloorPlan) -> FloorPlan:
        if self.min_wall_thickness:
            plan = remove_thin_walls(plan, self.min_wall_thickness)
        return clear_openings(plan, self.openings)

    def _resolve_cell_size(self, plan: FloorPlan, edited: FloorPlan) -> float:
        coarsest = edited.cell_size
        if plan.origin is not None:
            if self.cell_size:
                return self.cell_size
            coarsest = max(plan.cell_size, self.finest_default_cell)
        radius = self.get_radius()
        sizes = iter_cell_sizes(edited.cell_size, coarsest, self.is_continuous and radius > 0)
        cell_sizes = [size for size in sizes if size >= self.min_refined_cell_size]
        if plan.is_version_1 or len(cell_sizes) <= 1:
            return coarsest
        key = plan.compute_fingerprint(), self.model_dump_json(include=GEOMETRY_KEYS)
        if key not in _cell_size_cache:
            _cell_size_cache[key] = select_cell_size(
                edited,
                cell_sizes,
                radius,
                self.is_continuous,
                self._get_markers(plan),
                self.uses_exits(),
                lambda candidate: not self._describe_size_violation(candidate),
            )
        return _cell_size_cache[key]

    def get_radius(self) -> float:
        return 0.0

    def uses_exits(self) -> bool:
        return False

    def binds_policy_to_grid(self) -> bool:
        """Whether a policy works only with the cell size that it trained on."""
        return True

    def _get_markers(self, plan: FloorPlan) -> Sequence[CellIndices]:
        """Returns the groups of cells in `plan` that episodes start from or must reach."""
        return []

    def _get_point_marker(
        self, plan: FloorPlan, point: tuple[float, float], role: str
    ) -> CellIndices:
        row, column = self._apply_wall_edits(plan).get_open_cell(point, role)
        return np.array([row]), np.array([column])

    def _check_resampled_plan(self, edited: FloorPlan, fitted: FloorPlan) -> None:
        """Raises if resampling `edited` to `fitted` removed something that the task needs."""

    def _describe_size_violation(self, plan: FloorPlan) -> str | None:
        """Describes the size limit that `plan` exceeds; None if it is within all limits."""
        if plan.cells.size > self.max_free_cells and plan.free_cell_count > self.max_free_cells:
            limit = self.max_free_cells
            return f"{plan.free_cell_count:,} free cells are past this task's limit of {limit:,}"
        return None

    def compute_map_reachability(self) -> Reachability | None:
        return self.compute_reachability(self.read_map()) if self.uses_exits() else None

    def compute_reachability(self, plan: FloorPlan) -> Reachability | None:
        """Returns None if the task has no exits."""
        return None

    def describe_unreachable_area(self, plan: FloorPlan, reachability: Reachability) -> str | None:
        """Returns an error message if unreachable area would bias the scores on `plan`."""
        return None

    def _get_unwrapped_arguments(self) -> tuple[str, dict[str, Any]]:
        # Plans are passed by value, since a runner on another node may not have the files.
        arguments = self.model_dump(exclude=set(TaskSettings.model_fields))
        return self.env_id, arguments | {"map": self.get_active_maps()}
