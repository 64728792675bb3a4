"""What a rescue policy detects during one mission, and its report."""

from typing import TYPE_CHECKING, Any

import numpy as np

from wayout.algos.rescue.directions import cells_to_points, format_directions, format_point
from wayout.envs.fire_rescue.actions import REPORT_EMPTY
from wayout.envs.maps.floor_plan import Cell, FloorPlan

if TYPE_CHECKING:
    from wayout.algos.rescue.policy import RescuePolicy


class MissionLog:
    """Runs `policy` for one episode and records its detections. `plan` only gives coordinates."""

    def __init__(self, policy: RescuePolicy, plan: FloorPlan) -> None:
        self._policy, self._plan = policy, plan
        self._fire_viewpoints: dict[Cell, Cell] = {}
        self._person_probabilities: dict[Cell, float] = {}
        self._actions: list[int] = []
        policy.reset()

    def act(self, observation: dict[str, np.ndarray]) -> int:
        fires, people = self._policy.detect_objects(observation)
        self._fire_viewpoints |= fires
        for cell, probability in people.items():
            previous = self._person_probabilities.get(cell, 0)
            self._person_probabilities[cell] = max(probability, previous)
        self._actions.append(self._policy.act(observation))
        return self._actions[-1]

    def get_report(self) -> dict[str, Any]:
        """Returns the keys of `wayout rescue --json` that need no ground truth."""
        policy, last_action = self._policy, self._actions[-1]
        is_found, is_finished = last_action > REPORT_EMPTY, last_action >= REPORT_EMPTY
        step_count = len(self._actions) - is_finished
        candidates = {} if is_found else self._person_probabilities
        victim: dict[str, Any] = {"position": None, "route": [], "length": None, "directions": []}
        steps = f"after {step_count:,} steps"
        if is_found:
            cell = divmod(last_action - REPORT_EMPTY - 1, self._plan.width)
            victim = self._describe_target(cell, policy.get_route(cell))
            summary = f"Person found at {format_point(victim['position'])}, {steps}."
        elif is_finished:
            summary = f"Nobody found{' for certain' if candidates else ''}, {steps}."
        else:
            summary = f"The search was cut off {steps}; somebody may still be inside."
        return {
            "found": is_found,
            "is_finished": is_finished,
            "search_steps": step_count,
            **victim,
            "summary": summary,
            "unseen_cells": policy.count_unseen_cells(),
            "possible": [
                self._describe_target(cell, policy.get_route(cell)) | {"chance": probability}
                for cell, probability in candidates.items()
            ],
            "fires": [
                self._describe_fire(cells)
                for cells in group_adjacent_cells(list(self._fire_viewpoints))
            ],
        }

    def _describe_fire(self, cells: list[Cell]) -> dict[str, Any]:
        route = self._policy.get_route_to_fire(np.array(cells), self._fire_viewpoints[cells[0]])
        return self._describe_target(cells[0], route)

    def _describe_target(self, cell: Cell, route: np.ndarray) -> dict[str, Any]:
        return {
            "position": cells_to_points(self._plan, cell),
            "route": cells_to_points(self._plan, route),
            "length": (len(route) - 1) * self._plan.cell_size,
            "directions": format_directions(self._plan, route),
        }


def group_adjacent_cells(cells: list[Cell]) -> list[list[Cell]]:
    """Returns the 8-connected components of `cells`, in the order of their first cells."""
    from scipy import ndimage

    if not cells:
        return []
    indices = np.subtract(cells, np.min(cells, axis=0)).T  # a cell may be just outside the plan
    mask = np.zeros(indices.max(axis=1) + 1, bool)
    mask[*indices] = True
    groups: dict[int, list[Cell]] = {}
    for cell, label in zip(cells, ndimage.label(mask, np.ones((3, 3)))[0][*indices], strict=True):
        groups.setdefault(label, []).append(cell)
    return list(groups.values())
