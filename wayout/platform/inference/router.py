"""The interface through which `wayout route` finds routes, and its graph search implementation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from wayout.common.errors import InputError
from wayout.envs.maps.floor_plan import EXIT, Cell, FloorPlan
from wayout.envs.maps.readers import MapYaw
from wayout.envs.maps.transforms import inflate_obstacles

if TYPE_CHECKING:
    from wayout.envs.maps.shortest_paths import GridPlanner

ARRIVED, NO_ROUTE = "arrived", "there is no route"


class Route(NamedTuple):
    waypoints: np.ndarray
    """X,Y in the map's units, shape (n, 2)."""
    outcome: str
    """`ARRIVED`, or the cause of the failure."""
    plan: FloorPlan
    """The plan that was routed on, after any resampling."""

    @property
    def length(self) -> float | None:
        if self.outcome != ARRIVED:
            return None
        return float(np.linalg.norm(np.diff(self.waypoints, axis=0), axis=1).sum())


class Router(Protocol):
    default_map_yaw: MapYaw

    def find_route(self, plan: FloorPlan, start_cell: Cell, goal_cell: Cell) -> Route: ...

    def compute_lengths(
        self, plan: FloorPlan, pairs: list[tuple[Cell, Cell]]
    ) -> list[float | None]:
        """Returns the route length of each (start, goal) pair, or None where routing fails."""


@dataclass
class PlannerRouter:
    """Searches the plan, by A* if `use_heuristic` and otherwise by Dijkstra's algorithm."""

    radius: float
    diagonal: bool
    use_heuristic: bool
    default_map_yaw: MapYaw = "apply"

    def find_route(self, plan: FloorPlan, start_cell: Cell, goal_cell: Cell) -> Route:
        planner = self._make_planner(plan)
        for option, cell in (("--from", start_cell), ("--to", goal_cell)):
            if not planner.passable[cell]:
                raise InputError(f"{option}: a robot of radius {self.radius:g} does not fit there")
        distances = planner.compute_distances(goal_cell, start_cell, self.use_heuristic)
        cells = planner.trace_path(distances, start_cell)
        return Route(plan.get_cell_centers(cells), ARRIVED if len(cells) else NO_ROUTE, plan)

    def compute_lengths(
        self, plan: FloorPlan, pairs: list[tuple[Cell, Cell]]
    ) -> list[float | None]:
        lengths = self._make_planner(plan).compute_path_lengths(pairs, self.use_heuristic)
        return [length * plan.cell_size if np.isfinite(length) else None for length in lengths]

    def _make_planner(self, plan: FloorPlan) -> GridPlanner:
        from wayout.envs.maps.shortest_paths import GridPlanner

        return GridPlanner(inflate_obstacles(plan, self.radius, False).cells <= EXIT, self.diagonal)
