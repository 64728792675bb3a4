from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from gymnasium import Space, spaces
from pydantic import Field

from wayout.common.config import NonNegativeFloat, Number, PositiveFloat, PositiveInt, UnitInterval
from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.maps.floor_plan import FloorPlan
from wayout.envs.maps.reachability import CellIndices
from wayout.envs.maps.regions import Point

# A search stores the path length from every cell to each candidate source position.
MAX_SOURCE_CELLS = 300_000


class SourceSettings(PlanSettings):
    """A robot that searches for a hidden source from noisy readings of its signal."""

    env_id = "wayout/SourceSeeking-v0"
    env_class = "wayout.envs.source_seeking.env:SourceSeekingVectorEnv"
    built_in_plan = "field-20x20.txt"
    character_size = 1.0
    finest_default_cell = 0.25
    action_space = spaces.Discrete(8)
    field_plot_function = "wayout.envs.source_seeking.plots:draw_signal_field"
    hidden_keys = ("source",)
    coordinate_keys = (*PlanSettings.coordinate_keys, "source")
    step_limit_keys = ("max_steps", "step_length")

    name: Literal["source"] = "source"
    """Selects the source-seeking task."""
    max_steps: PositiveInt = 100
    """The step count after which an episode is truncated. Unit: steps."""
    step_length: PositiveFloat = 1.0
    """The length of a move. Unit: m."""
    found_within: PositiveFloat = 1.0
    """The distance from the source within which a move succeeds, if no wall is in between. Unit:
    m."""
    source: Point | None = None
    """The source's position as X,Y. By default each episode samples a new one."""
    source_margin: NonNegativeFloat = 1.0
    """The minimum distance of a sampled source from the plan's edge. Unit: m."""
    start_distance: NonNegativeFloat = 10.0
    """The minimum distance of the start from the source. Unit: m."""

    signal_law: Literal["inverse_square", "inverse", "exponential"] = "inverse_square"
    """How the signal decays. With u = distance / signal_scale, it is signal_strength x 1 / (1 +
    u²), 1 / (1 + u), or exp(-u)."""
    signal_strength: Annotated[PositiveFloat, Field(le=1e9)] = 100.0
    """The signal at the source."""
    signal_scale: PositiveFloat = 1.0
    """The length scale of the signal's decay. Unit: m."""
    through_walls: UnitInterval = 0.5
    """The fraction of the signal that remains if any wall is in the way."""
    noise_mean: Annotated[Number, Field(ge=-1e9, le=1e9)] = 1.0
    """The mean of X and Y, two independent normal variables. Each reading has sqrt(X² + Y²)
    added."""
    noise_variance: Annotated[NonNegativeFloat, Field(le=1e9)] = 1.7
    """The variance of the noise variables X and Y."""

    def has_episode_goals(self) -> bool:
        return True

    def read_map(self) -> FloorPlan:
        plan = super().read_map()
        return plan if self.map else replace(plan, origin=(0.0, 0.0, 0.0))

    def _describe_size_violation(self, plan: FloorPlan) -> str | None:
        if plan.cells.size > MAX_SOURCE_CELLS:
            return f"{plan.cells.size:,} cells are past this task's limit of {MAX_SOURCE_CELLS:,}"
        return None

    def _get_markers(self, plan: FloorPlan) -> Sequence[CellIndices]:
        return [] if self.source is None else [self._get_point_marker(plan, self.source, "source")]

    def fit_plan(self, plan: FloorPlan) -> FloorPlan:
        plan = super().fit_plan(plan)
        with prefix_errors(f"with cells of {plan.cell_size:g} m"):
            if not plan.free_cell_count:
                raise InputError("no cell is free; lower task.cell_size")
            if self.source is not None:
                plan.get_open_cell(self.source, "source")
        if self.start_distance > (
            diagonal_length := plan.cell_size * np.hypot(plan.width, plan.height)
        ):
            raise InputError(
                f"start_distance: no two positions are {self.start_distance:g} m apart on a plan "
                f"that is {diagonal_length:.1f} m across"
            )
        return plan

    def _describe_spaces(self, observation_space: Space, action_space: Space) -> dict[str, Any]:
        return {
            "observation": "[x, y, reading]",
            "action": "k moves step_length at k x 45 degrees anticlockwise from +x",
            "step_length": self.step_length,
            "units": "metres",
            "frame": "the map frame, or else right and up from the plan's lower left corner",
        }
