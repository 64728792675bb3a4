from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from gymnasium import Space, spaces
from pydantic import Field, model_validator

from wayout.common.config import Number, PositiveInt
from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.config import TaskSettings
from wayout.envs.core.exit_config import ExitSettings
from wayout.envs.core.plan_config import MAX_PLOT_PANELS, PlanSettings
from wayout.envs.maps.floor_plan import FloorPlan
from wayout.envs.maps.readers.directories import select_split

LOCAL_VIEW_VARIANT = "maze with a view"
FINGERPRINT_DIGITS = 12
Split = Literal["training", "validation", "test", "all"]
SPLITS = get_args(Split)
GeneratorName = Literal["rooms", "maze", "clutter"]
SideLength = Annotated[PositiveInt, Field(ge=12, le=512)]


class MazeSettings(ExitSettings):
    """A grid that the robot leaves by moving one cell at a time."""

    env_id = "wayout/Maze-v0"
    env_class = "wayout.envs.maze.env:MazeVectorEnv"
    built_in_plan = "maze-4x4.txt"
    character_size = 1.0
    finest_default_cell = 0.25
    action_space = spaces.Discrete(4)
    # A network has an input for each cell, and with a view each episode has a distance field.
    max_free_cells = 10_000_000

    name: Literal["maze"] = "maze"
    """Selects the maze task."""
    max_steps: PositiveInt | None = None
    """The step count after which an episode is truncated. By default it is the plan's width x
    height, and at least 100. Unit: steps."""
    wall_reward: Number = -10.0
    """The reward for a move into a wall."""
    exit_reward: Number = 10.0
    """The reward for reaching an exit, or the goal."""

    view: Annotated[PositiveInt, Field(ge=3, le=31)] | None = None
    """The odd side length of a local view. With it, the robot observes these cells and the vector
    to its goal instead of its own cell, and starts and goals are random unless `starts` or `exits`
    name them. Unit: cells."""
    generators: Annotated[list[GeneratorName], Field(min_length=1)] = Field(
        default_factory=lambda: list(get_args(GeneratorName))
    )
    """With `view` and no `map`, the kinds of plan from which each episode's is generated."""
    sides: tuple[SideLength, SideLength] = (24, 64)
    """The minimum and maximum side length of a generated plan. Unit: cells."""
    split: Split | None = None
    """The subset of a directory's plans, or of the generated plans, to play. By default training,
    validation and tests each use their own."""
    leave_out: list[str] = Field(default_factory=list)
    """Fingerprint prefixes of the plans in a directory to exclude. Evaluations fill it in with the
    plans that a policy trained on."""

    @model_validator(mode="after")
    def _check_view_and_sides(self) -> Self:
        if self.view is not None and self.view % 2 == 0:
            raise ValueError("view must be odd, so that the robot is in its centre")
        if self.sides[0] > self.sides[1]:
            raise ValueError(f"sides must be [minimum, maximum], got {list(self.sides)}")
        return self

    @property
    def variant(self) -> str:
        return LOCAL_VIEW_VARIANT if self.view else self.name

    @classmethod
    def get_env_class(cls, arguments: Mapping[str, object]) -> str:
        if arguments.get("view") is None:
            return cls.env_class
        return "wayout.envs.maze.local_view_env:LocalViewMazeVectorEnv"

    def has_episode_goals(self) -> bool:
        return bool(self.view)

    def is_state_pose(self) -> bool:
        return not self.view

    def get_route_settings(self, diagonal: bool) -> ExitSettings:
        if self.view and diagonal:
            raise InputError("--diagonal: it moves only along the plan's axes")
        return self

    def get_evaluation_batch_size(self, cell_count: int) -> int:
        if self.view:
            return min(max(2**23 // cell_count, MAX_PLOT_PANELS), 128)
        return super().get_evaluation_batch_size(cell_count)

    def for_split(self, split: str) -> Self:
        return self.model_copy(update={"split": self.split or split})

    def _requires_exit(self) -> bool:
        return not self.view

    def binds_policy_to_grid(self) -> bool:
        return not self.view

    def read_maps(self) -> dict[str, FloorPlan]:
        if self.view and (self.map is None or self.has_map_directory()):
            if self.exits or self.starts or self.dangers or self.openings:
                raise InputError(
                    "exits, starts, dangers and openings are positions on one plan: give a --map"
                )
            return self._read_map_directory()
        return super().read_maps()

    def get_active_maps(self) -> dict[str, FloorPlan]:
        if not self.has_map_directory():
            return self.read_maps()
        plans, excluded_prefixes = self.read_maps(), tuple(self.leave_out)
        with prefix_errors(self.map):
            selected = select_split(plans, self.split or "training")
            selected = {
                name: plan
                for name, plan in selected.items()
                if not plan.compute_fingerprint().startswith(excluded_prefixes)
            }
            if not selected:
                raise InputError("each plan was used in training; task.split=all plays them anyway")
        return selected

    def exclude_plans_of(self, trained_tasks: list[TaskSettings]) -> Self:
        """On a directory, selects all plans that `trained_tasks` did not train or validate on."""
        if self.split or not (trained_tasks and self.has_map_directory()):
            return self
        fingerprints = {
            plan.compute_fingerprint()[:FINGERPRINT_DIGITS]
            for task in trained_tasks
            if isinstance(task, PlanSettings)
            for split in ("training", "validation")
            for plan in task.for_split(split).get_active_maps().values()
        }
        return self.model_copy(update={"split": "all", "leave_out": sorted(fingerprints)})

    def _get_unwrapped_arguments(self) -> tuple[str, dict[str, Any]]:
        env_id, arguments = super()._get_unwrapped_arguments()
        # An embedding lookup of the cell index equals a linear layer on one-hot, and is cheaper.
        return env_id, arguments if self.view else arguments | {"one_hot": False}

    def exports_one_hot(self, observation_space: Space) -> bool:
        return not self.view and isinstance(observation_space, spaces.Discrete)

    def _describe_spaces(self, observation_space: Space, action_space: Space) -> dict[str, Any]:
        if self.view:
            return {
                "observation": "the view x view cells around the robot, row by row: 1 where it "
                "cannot go, else 0; then the goal's columns to the right and rows down",
                "action": "0 up, 1 down, 2 left, 3 right",
                "view": self.view,
            }
        plan = self.fit_plan(self.read_map())
        return {
            "observation": "the robot's cell, one-hot at row x width + column"
            + ("; wrappers are given that index instead" if self.wrappers else ""),
            "action": "0 up, 1 down, 2 left, 3 right, on the plan's image",
            "width": plan.width,
            "height": plan.height,
            "cell_size": plan.cell_size,
            "origin": plan.origin,
            "units": "metres, and radians for the origin's yaw",
            "frame": "row 0 is the top; origin is the lower left corner in the map frame",
        }
