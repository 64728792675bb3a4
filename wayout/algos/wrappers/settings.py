"""The wrappers that `algorithm.memory` can name, and their settings. No Numba is imported here."""

from typing import Annotated, Literal

from pydantic import Field

from wayout.common.config import NonNegativeFloat, Number, Settings

WRAPPERS = {
    None: "wayout.algos.wrappers.base:ObservationActionWrapper",
    "map": "wayout.algos.wrappers.planner_shield:PlannerShield",
    "fire": "wayout.algos.wrappers.residual:ResidualWrapper",
    "navigation": "wayout.algos.wrappers.navigation:NavigationWrapper",
}
UnseenCellCost = Annotated[Number, Field(ge=1, le=20)]


class PlannerShieldSettings(Settings):
    memory: Literal["map"] | None = None
    """`map` builds an occupancy map in a maze with `task.view`. The network gets a planner's path
    lengths as features, and the planner overrides moves into walls and loops."""
    cautions: Annotated[list[UnseenCellCost], Field(min_length=1, max_length=8)] = Field(
        default_factory=lambda: [1.0, 5.0, 2.5]
    )
    """With `memory: map`, the cost of an unseen cell in each of the planner's searches. Overrides
    follow the last one. Unit: steps."""


class ControlSettings(Settings):
    memory: Literal["fire", "navigation"] | None = None
    """`fire` keeps a belief about the origin of `task.fire`, from which a planner chooses a base
    action. The actor learns a correction to it. `navigation` turns that task's scans into
    features, including the tracked velocities of people."""
    correction: Annotated[NonNegativeFloat, Field(le=2)] = 0.5
    """With `memory: fire`, the factor by which the actor's output is added to the base action."""
    command_smoothing: Annotated[NonNegativeFloat, Field(lt=1)] = 0.0
    """With `memory: navigation`, the weight of the previous angular command in the next one."""
