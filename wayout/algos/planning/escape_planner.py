"""Plans an escape from a spreading fire, given weighted hypotheses about its arrival times.

`clairvoyant` has the one true hypothesis, `replan` one from its sightings, and a belief hundreds.
Times are in steps. A table's cell axis has an entry per open cell, and a last one for all others.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from wayout.algos.planning.fire_model import FireModel
from wayout.envs.evacuation.env import MOVE_BLOCKING_MASK
from wayout.envs.evacuation.spreading_fire_env import POSE_SIZE, index_open_cells
from wayout.envs.maps.floor_plan import DANGER, EXIT, make_kind_mask
from wayout.envs.maps.ray_casting import RAY, build_ray_grid, cast_rays, init_ray
from wayout.envs.maps.shortest_paths import GridPlanner
from wayout.envs.maps.transforms import inflate_obstacles

NEVER = 1e5  # a finite stand-in for an infinite time
_SIDE_ANGLES = np.array([8, 18, 30, 45, 65, 90, 112, 135, 157])
BEARINGS = np.radians([0, *np.column_stack([_SIDE_ANGLES, -_SIDE_ANGLES]).ravel(), 180])
LOOKAHEAD_STEPS = 2
LOOKAHEAD_BLOCKING_MASK = MOVE_BLOCKING_MASK | make_kind_mask(DANGER, EXIT)
BLOCKED_MOVE_COST = 4.0  # steps; without it, the robot would not turn away from a wall
# Later turns are not modeled, so charging a slow turn in full would postpone it indefinitely.
MIN_CHARGED_TURN_RATE = math.radians(45)
MARGIN_SCALE = 1.5  # a margin of this many steps over the fire maps to a probability of 85%
STEP_COST = 0.002  # in units of escape probability


class Forecast(NamedTuple):
    arrivals: np.ndarray  # [cell, hypothesis]: when the fire touches a robot in the cell
    deadlines: np.ndarray  # [exit, cell, hypothesis]: the latest safe departure from the cell


class EscapeEstimates(NamedTuple):
    actions: np.ndarray  # [robot, 2]: the best action
    probabilities: np.ndarray  # [robot, bearing]: of escaping via that initial bearing
    steps: np.ndarray  # [robot, bearing]: to the best exit
    best_bearings: np.ndarray  # [robot]: the index of the best bearing


class EscapePlanner:
    def __init__(self, fire_model: FireModel) -> None:
        from scipy import ndimage

        self.task, self.plan = task, plan = fire_model.task, fire_model.plan
        assert task.fire is not None
        self.fire = task.fire
        inflated_cells = inflate_obstacles(plan, task.radius).cells
        self.is_open = plan.cells <= DANGER
        self.spread_planner = GridPlanner(self.is_open, diagonal=True)
        self._grid = build_ray_grid(inflated_cells)
        self.cell_indices = index_open_cells(plan)
        robot_planner = GridPlanner(inflated_cells <= EXIT, True)
        exit_labels, exit_count = ndimage.label(inflated_cells == EXIT)
        exit_distances = [
            robot_planner.compute_distances(np.argwhere(exit_labels == 1 + exit_index))
            for exit_index in range(exit_count)
        ]
        self.can_escape = np.isfinite(exit_distances).any(0)
        self._steps_per_cell = plan.cell_size / task.max_move
        self._exit_steps = np.array(
            [
                self.gather_open_cells(self._steps_per_cell * distances)
                for distances in exit_distances
            ]
        )
        self._sweep_orders, cells = [], np.argwhere(self.is_open) + 1
        for exit_steps in self._exit_steps:
            outward = np.argsort(exit_steps, kind="stable")[: np.count_nonzero(exit_steps < NEVER)]
            # Three sweeps, since a detour around a block first leads away from the exit.
            self._sweep_orders.append(cells[np.concatenate([outward, outward[::-1], outward])])

    def gather_open_cells(self, steps_by_cell: np.ndarray) -> np.ndarray:
        """Converts [height, width] times to a table's cell axis, clipped at `NEVER`."""
        return np.minimum(np.append(steps_by_cell[self.is_open], NEVER), NEVER, dtype=np.float32)

    def extract_poses(self, observations: np.ndarray) -> np.ndarray:
        """Returns [robot, 3]: x and y in cells of the bordered plan, and the heading in radians."""
        x, y, cos, sin = observations[:, -POSE_SIZE:].T.astype(float)
        points = np.clip([x, 1 - y], 0, 1 - 1e-9).T * self.plan.cells.shape[::-1]
        return np.column_stack([points + 1, np.arctan2(sin, cos)])

    def compute_forecast(self, fire_arrivals: np.ndarray) -> Forecast:
        """`fire_arrivals` [cell, hypothesis] is the step at which the fire reaches a cell."""
        arrivals = fire_arrivals - np.float32(self.task.radius / self.fire.speed)
        deadlines = np.full((len(self._exit_steps), *arrivals.shape), -NEVER, np.float32)
        for exit_deadlines, exit_steps, order in zip(
            deadlines, self._exit_steps, self._sweep_orders, strict=True
        ):
            _propagate_deadlines(
                exit_deadlines, arrivals, exit_steps, self.cell_indices, order, self._steps_per_cell
            )
        return Forecast(arrivals, deadlines)

    def estimate_escapes(
        self, forecast: Forecast, weights: np.ndarray, poses: np.ndarray, current_steps: np.ndarray
    ) -> EscapeEstimates:
        """Scores `BEARINGS` for each robot. `weights` [robot, hypothesis] sum to 1 per robot."""
        max_turn, robots = math.radians(self.task.max_turn), np.arange(len(poses))
        tables = (
            self._grid,
            self.cell_indices,
            *forecast,
            self._exit_steps,
            1 / self._steps_per_cell,
            max_turn,
        )
        probabilities, steps, free_fractions = _evaluate_bearings(
            weights, poses, current_steps, tables
        )
        scores = probabilities - STEP_COST * steps
        best_bearings = scores.max(1).argmax(1)
        turns = BEARINGS[best_bearings] / max_turn
        # A turn that takes more than a step is made in place.
        moves = np.where(abs(turns) > 1.001, -1, 2 * free_fractions[robots, best_bearings] - 1)
        actions = np.column_stack([moves, np.clip(turns, -1, 1)])
        return EscapeEstimates(
            actions,
            probabilities.max(1),
            steps[robots, scores[robots, :, best_bearings].argmax(1)],
            best_bearings,
        )


@numba.njit(cache=True, fastmath=True)
def _propagate_deadlines(
    deadlines: np.ndarray,
    arrivals: np.ndarray,
    exit_steps: np.ndarray,
    cell_indices: np.ndarray,
    cell_order: np.ndarray,
    steps_per_cell: float,
) -> None:
    """Relaxes one exit's `deadlines` [cell, hypothesis] in place, visiting `cell_order`."""
    straight_steps = np.float32(steps_per_cell)
    diagonal_steps = np.float32(steps_per_cell * math.sqrt(2))
    for order_index in range(len(cell_order)):
        row, column = cell_order[order_index, 0], cell_order[order_index, 1]
        cell = cell_indices[row, column]
        for hypothesis in range(arrivals.shape[1] * (exit_steps[cell] == 0)):
            deadlines[cell, hypothesis] = arrivals[cell, hypothesis]
        for row_offset in range(-1, 2):
            for column_offset in range(-1, 2):
                if (
                    max(
                        exit_steps[cell_indices[row + row_offset, column]],
                        exit_steps[cell_indices[row, column + column_offset]],
                    )
                    < NEVER
                ):
                    neighbor = cell_indices[row + row_offset, column + column_offset]
                    steps = diagonal_steps if row_offset and column_offset else straight_steps
                    for hypothesis in range(arrivals.shape[1] * (neighbor != cell)):
                        deadline = min(
                            deadlines[neighbor, hypothesis] - steps, arrivals[cell, hypothesis]
                        )
                        deadlines[cell, hypothesis] = max(deadlines[cell, hypothesis], deadline)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _evaluate_bearings(
    weights: np.ndarray, poses: np.ndarray, current_steps: np.ndarray, tables: tuple
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the probability and the steps of reaching each exit via each initial bearing, both
    [robot, exit, bearing], and the unobstructed fraction of a move, [robot, bearing]."""
    grid, cell_indices, arrivals, deadlines, exit_steps, cells_per_step, max_turn = tables
    probabilities = np.zeros((len(poses), len(exit_steps), len(BEARINGS)), np.float32)
    steps, free_fractions = np.empty_like(probabilities), np.empty((len(poses), len(BEARINGS)))
    rays: np.ndarray = np.empty(len(BEARINGS), RAY)
    squared_scale = np.float32(MARGIN_SCALE**2)
    for robot, (x, y, heading) in enumerate(poses):
        cosines, sines = np.cos(heading + BEARINGS), np.sin(heading + BEARINGS)
        for bearing, ray in enumerate(rays):
            init_ray(
                ray,
                grid,
                x,
                y,
                cosines[bearing],
                sines[bearing],
                max(LOOKAHEAD_STEPS * cells_per_step, 1.5),
            )
        cast_rays(grid, rays, LOOKAHEAD_BLOCKING_MASK, 0)
        robot_weights = weights[robot]
        for bearing, ray in enumerate(rays):
            length = max(ray.hit_distance + (0.01 if ray.hit_kind == EXIT else -0.2), 0.0)
            free_fractions[robot, bearing] = (
                1 if ray.hit_kind == EXIT else min(length / cells_per_step, 1)
            )
            row, column = int(y - length * sines[bearing]), int(x + length * cosines[bearing])
            turn_step_count = max(math.ceil(abs(BEARINGS[bearing]) / max_turn - 1e-3) - 1, 0)
            turn_cost = turn_step_count * min(max_turn / MIN_CHARGED_TURN_RATE, 1)
            step_cost = turn_cost + max(
                math.hypot(row + 0.5 - y, column + 0.5 - x) / cells_per_step, 1.0
            )
            step_cost += BLOCKED_MOVE_COST * (1 - free_fractions[robot, bearing])
            first_length = min(length, cells_per_step)
            first_arrivals = arrivals[
                cell_indices[
                    int(y - first_length * sines[bearing]), int(x + first_length * cosines[bearing])
                ]
            ]
            first_step = np.float32(current_steps[robot] + turn_cost + 1)
            last_step = np.float32(current_steps[robot] + step_cost)
            for exit_index in range(len(exit_steps)):
                deadline, total = deadlines[exit_index, cell_indices[row, column]], np.float32(0)
                for hypothesis in range(len(robot_weights)):
                    margin = min(
                        deadline[hypothesis] - last_step, first_arrivals[hypothesis] - first_step
                    )
                    total += (
                        robot_weights[hypothesis]
                        * margin
                        / np.sqrt(margin * margin + squared_scale)
                    )
                probabilities[robot, exit_index, bearing] = (1 + total) / 2
                steps[robot, exit_index, bearing] = (
                    step_cost + exit_steps[exit_index, cell_indices[row, column]]
                )
    return probabilities, steps, free_fractions
