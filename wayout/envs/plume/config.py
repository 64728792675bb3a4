from typing import Annotated, Any, Literal, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator

from wayout.common.config import Number, PositiveInt, UnitInterval
from wayout.envs.core.config import TaskSettings
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.maps.floor_plan import FloorPlan


class PlumeSettings(PlanSettings):
    """Odour tracking on an empty grid. The defaults are the benchmark's smaller case."""

    env_id = "wayout/Plume-v0"
    env_class = "wayout.envs.plume.env:PlumeVectorEnv"
    character_size = 1.0
    action_space = spaces.Discrete(4)

    name: Literal["plume"] = "plume"
    """Selects the plume task."""
    size: Annotated[PositiveInt, Field(ge=5, le=255)] = 19
    """The odd side length of the square grid. Unit: cells."""
    dispersion_length: Annotated[Number, Field(ge=1, le=100)] = 1.0
    """The dispersion length L. At a distance d from the source, the mean hit count of a step is
    emission_rate x K0(d / L) / ln(2 L). Unit: cells."""
    emission_rate: Annotated[Number, Field(ge=0.01, le=20)] = 1.0
    """The source's intensity, which scales the mean hit count."""
    first_hit: Annotated[list[UnitInterval], Field(min_length=1, max_length=7)] = Field(
        default_factory=lambda: [0.85, 0.15]
    )
    """The probabilities that an episode's first observation has 1, 2, ... hits. The last bin also
    holds all higher counts."""
    max_steps: PositiveInt = 642
    """The step count after which an episode is truncated. Unit: steps."""

    @model_validator(mode="after")
    def _check_benchmark_constraints(self) -> Self:
        if self.map or self.cell_size:
            raise ValueError("the plume is on an empty grid: it takes no map and no cell_size")
        if self.openings or self.min_wall_thickness:
            raise ValueError("the plume has no walls: openings and min_wall_thickness do not apply")
        if self.size % 2 == 0:
            raise ValueError("size must be odd, so that the grid has a centre")
        if abs(sum(self.first_hit) - 1) > 1e-6:
            raise ValueError("the probabilities in first_hit must add up to 1")
        return self

    def has_episode_goals(self) -> bool:
        return True

    def read_map(self) -> FloorPlan:
        return FloorPlan(np.zeros((self.size, self.size), np.uint8))

    def _get_unwrapped_arguments(self) -> tuple[str, dict[str, Any]]:
        return self.env_id, self.model_dump(exclude={"map", *TaskSettings.model_fields})
