"""The settings of tasks with exits: marked regions, and which area can reach an exit."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from wayout.common.config import NonNegativeFloat, Number
from wayout.common.errors import InputError
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.maps.floor_plan import DANGER, EXIT, START, FloorPlan
from wayout.envs.maps.reachability import (
    MAX_UNREACHABLE_FRACTION,
    CellIndices,
    Reachability,
    compute_reachability,
    convert_indices,
)
from wayout.envs.maps.regions import Regions
from wayout.envs.maps.transforms import (
    check_markers_preserved,
    get_region_cells,
    mark_regions,
)


class ExitSettings(PlanSettings):
    """The settings of every task whose plan has exits."""

    coordinate_keys: ClassVar[tuple[str, ...]] = (
        *("exits", "dangers", "starts"),
        *PlanSettings.coordinate_keys,
    )

    exits: Regions = Field(default_factory=list)
    """Regions that are exits, in addition to the plan's own."""
    dangers: Regions = Field(default_factory=list)
    """Regions that end an episode in failure, in addition to the plan's own."""
    starts: Regions = Field(default_factory=list)
    """Regions where episodes start, in addition to the plan's own. Without any, episodes start on
    any free cell that can reach an exit."""
    radius: NonNegativeFloat = 0.0
    """The robot's radius, by which walls and dangers are inflated. Unit: m."""
    danger_reward: Number = -50.0
    """The reward for entering a danger, which ends the episode."""
    progress_shaping: NonNegativeFloat = 0.0
    """The shaping reward for each cell (maze) or metre (evacuation) by which the shortest path to
    an exit decreases. Only the learner gets it; reported returns exclude it."""

    def edit_plan(self, plan: FloorPlan) -> FloorPlan:
        plan = super().edit_plan(plan)
        for kind, regions in ((START, self.starts), (EXIT, self.exits), (DANGER, self.dangers)):
            plan = mark_regions(plan, regions, kind)
        if self._requires_exit() and not (plan.cells == EXIT).any():
            raise InputError("the plan has no exit; name one with --exit X,Y or task.exits")
        return plan

    def get_route_settings(self, diagonal: bool) -> ExitSettings:
        return self

    def _requires_exit(self) -> bool:
        return True

    def get_radius(self) -> float:
        return self.radius

    def uses_exits(self) -> bool:
        return self._requires_exit() or bool(self.exits)

    def _check_resampled_plan(self, edited: FloorPlan, fitted: FloorPlan) -> None:
        check_markers_preserved(edited, fitted)

    def _get_markers(self, plan: FloorPlan) -> Sequence[CellIndices]:
        from scipy import ndimage

        plan = self._apply_wall_edits(plan)
        regions = (get_region_cells(plan, region, START) for region in self.starts)
        markers = [(np.atleast_1d(rows), np.atleast_1d(columns)) for rows, columns in regions]
        if (markers or self._requires_exit()) and (is_start := plan.cells == START).any():
            markers += ndimage.value_indices(ndimage.label(is_start)[0], ignore_value=0).values()
        return markers

    def compute_reachability(self, plan: FloorPlan) -> Reachability | None:
        if not self.uses_exits():
            return None
        fitted = self.fit_plan(plan)
        return compute_reachability(
            self.edit_plan(plan),
            fitted,
            self.radius,
            self.is_continuous,
            self._get_entrance(fitted),
        )

    def _get_entrance(self, fitted: FloorPlan) -> tuple[int, int] | None:
        """Returns the only exit cell that the robot uses; None if it may use any."""
        return None

    def describe_unreachable_area(self, plan: FloorPlan, reachability: Reachability) -> str | None:
        edited, fitted = self.edit_plan(plan), reachability.plan
        starts = [convert_indices(cells, edited, fitted) for cells in self._get_markers(plan)]
        area = f"{reachability.unreachable_fraction:.1%} of the free area"
        if starts:
            if (position := reachability.find_unreachable_start(starts)) is None:
                return None
            cause = "the start at {:g},{:g} cannot reach an exit".format(*position)
            cause += f" ({area} cannot)"
        elif reachability.unreachable_fraction > MAX_UNREACHABLE_FRACTION:
            position = reachability.find_unreachable_position()
            cause = f"{area} cannot reach an exit, for example at " + "{:g},{:g}".format(*position)
        else:
            return None
        unit = "metres" if plan.origin else "pixels" if plan.is_image else "characters"
        remedies = [
            self._describe_start_remedy(),
            "use finer cells: lower task.cell_size (the file's resolution is "
            f"{plan.cell_size:g} m), or unset it"
            if plan.origin
            else "check the scale: task.cell_size is the size of one of the plan's "
            f"{unit} in metres, which decides the doors that task.radius fits through",
            'clear a door that is drawn closed: task.openings="{rectangle: [[X,Y], [X,Y]]}"',
            "ignore lines thinner than the walls, such as door arcs: "
            f"task.min_wall_thickness=N, in {unit}",
        ]
        return (
            f"{cause}, with cells of {fitted.cell_size:g} m and a radius of {self.radius:g} m. "
            "Scores would leave it out. Add an exit there, or: " + "; or ".join(remedies) + "."
        )

    def _describe_start_remedy(self) -> str:
        return (
            'start only where an exit can be reached: task.starts="{rectangle: [[X,Y], [X,Y]]}"'
            " (a plan's own S cells are starts too)"
        )
