"""The planner's grid: clearances, and travel costs to a goal by the fast marching method.

Grids are [row, column] with row 0 at y = 0. Positions are metres from the grid's corner.
"""

import math

import numba
import numpy as np

from wayout.common.errors import InputError
from wayout.envs.maps.floor_plan import DANGER, FloorPlan
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.motion import compute_rectangle_distance, rotate_into

CELL_SIZE = 0.1
# Beyond the robot's inscribed radius: the margin at which costs become steep, and where they end.
TIGHT_MARGIN, INFLATION_MARGIN = 0.1, 0.6
TIGHT_COST, CONTACT_COST = 3.0, 150.0
PATH_STEP = 0.125
# Cells within a bucket are settled in any order. The ring spans more than the costliest step.
BUCKET_WIDTH, BUCKET_COUNT = CELL_SIZE / 8, 2048
LAST_BUCKET = BUCKET_COUNT - 1
MAX_AREA = 250_000


def get_max_clearance(robot: Robot) -> float:
    """Returns the clearance beyond which no decision depends on its value."""
    return max(robot.inscribed_radius + INFLATION_MARGIN, robot.circumscribed_radius + 0.2)


def compute_clearances(plan: FloorPlan, robot: Robot) -> np.ndarray:
    """Returns the distance from each cell's centre to the plan's obstacles and edge."""
    if (area := plan.cells.size * plan.cell_size**2) > MAX_AREA:
        raise InputError(
            f"the plan covers {area:,.0f} square metres, and this task's limit is {MAX_AREA:,}"
        )
    is_blocked = np.pad(plan.cells[::-1] >= DANGER, 1, constant_values=True)
    shape = [math.ceil(count * plan.cell_size / CELL_SIZE) + 1 for count in plan.cells.shape]
    clearances = np.full(shape, get_max_clearance(robot), np.float32)
    _stamp_cells(clearances, is_blocked, plan.cell_size, get_max_clearance(robot))
    return block_border(clearances)


def block_border(clearances: np.ndarray) -> np.ndarray:
    """Makes the outermost cells impassable in place, so that searches need no bounds checks."""
    clearances[[0, -1]] = clearances[:, [0, -1]] = 0
    return clearances


@numba.njit(cache=True)
def _stamp_cells(clearances: np.ndarray, is_blocked: np.ndarray, side: float, reach: float) -> None:
    height, width = is_blocked.shape
    for row in range(height):
        for column in range(width):
            if is_blocked[row, column] and not (
                is_blocked[max(row - 1, 0), column]
                and is_blocked[min(row + 1, height - 1), column]
                and is_blocked[row, max(column - 1, 0)]
                and is_blocked[row, min(column + 1, width - 1)]
            ):
                x, y = (column - 0.5) * side, (row - 0.5) * side
                stamp_box(clearances, x, y, side / 2, side / 2, 1.0, 0.0, reach)
    for row in range(clearances.shape[0]):
        plan_row = min(int((row + 0.5) * CELL_SIZE / side) + 1, height - 1)
        for column in range(clearances.shape[1]):
            if is_blocked[plan_row, min(int((column + 0.5) * CELL_SIZE / side) + 1, width - 1)]:
                clearances[row, column] = 0.0


@numba.njit(cache=True, inline="always")
def get_window(grid: np.ndarray, x: float, y: float, reach: float) -> tuple[int, int, int, int]:
    """Returns the first row, end row, first column and end column within `reach` of a point."""
    return (
        max(int((y - reach) / CELL_SIZE), 0),
        max(min(int((y + reach) / CELL_SIZE) + 1, grid.shape[0]), 0),
        max(int((x - reach) / CELL_SIZE), 0),
        max(min(int((x + reach) / CELL_SIZE) + 1, grid.shape[1]), 0),
    )


@numba.njit(cache=True, fastmath=True)
def stamp_box(
    clearances: np.ndarray,
    x: float,
    y: float,
    half_length: float,
    half_width: float,
    cos: float,
    sin: float,
    reach: float,
) -> None:
    """Lowers the clearances within `reach` of a rectangle, which may be a point."""
    window = get_window(clearances, x, y, reach + math.hypot(half_length, half_width))
    for row in range(window[0], window[1]):
        cells = clearances[row, window[2] : window[3]]
        for index in range(len(cells)):
            offset_x, offset_y = (
                (window[2] + index + 0.5) * CELL_SIZE - x,
                (row + 0.5) * CELL_SIZE - y,
            )
            along, across = rotate_into(offset_x, offset_y, cos, sin)
            distance = compute_rectangle_distance(half_length, half_width, along, across)
            cells[index] = min(cells[index], distance)


@numba.njit(cache=True)
def stamp_boxes(clearances: np.ndarray, boxes: np.ndarray, reach: float) -> None:
    for x, y, half_length, half_width, cos, sin in boxes:
        stamp_box(clearances, x, y, half_length, half_width, cos, sin, reach)


class CostField:
    """The cost of travelling from each cell to within `tolerance` of the nearest of `goals`.

    It is expanded on demand, cheapest cell first. A cell is passable if its clearance is at least
    `radius`. With `is_inflated`, a metre costs more near obstacles, and otherwise always 1.
    """

    def __init__(
        self,
        clearances: np.ndarray,
        goals: np.ndarray,
        tolerance: float,
        radius: float,
        is_inflated: bool,
    ) -> None:
        self.values = np.full(clearances.shape, np.inf, np.float32)
        self.source_radius = max(tolerance - CELL_SIZE / 2, 0.75 * CELL_SIZE)
        self._goals, self._costs = goals, (clearances.reshape(-1), radius, is_inflated)
        self._is_settled = np.zeros(clearances.size, np.bool_)
        self._order, self._settled_count = np.empty(clearances.size, np.int32), 0
        self._frontier = np.empty(0, np.int64)
        self.rewind(0.0)

    def get_settled_cells(self) -> np.ndarray:
        """Returns the flat indices of the cells whose values are final, cheapest first."""
        return self._order[: self._settled_count]

    def expand(self, max_value: float = math.inf, target: tuple[int, int] | None = None) -> None:
        """Settles the cells up to `max_value`, or until a little beyond the cell `target`."""
        index = -1 if target is None else target[0] * self.values.shape[1] + target[1]
        if target is None or not self._is_settled[index]:
            state = self.values, self._is_settled, self._order, self._settled_count, self._frontier
            self._settled_count, self._frontier = _expand(*state, *self._costs, max_value, index)

    def rewind(self, value: float) -> None:
        """Discards all values from `value` up. Cheaper cells cannot depend on those."""
        state = self.values, self._is_settled, self._order, self._settled_count, self._frontier
        sources = self._goals, self.source_radius
        self._settled_count, self._frontier = _rewind(*state, *self._costs, *sources, value)


@numba.njit(cache=True, inline="always", error_model="numpy")
def _solve_cell(
    values: np.ndarray,
    is_settled: np.ndarray,
    width: int,
    cell: int,
    margin: float,
    is_inflated: bool,
) -> float:
    """Solves the eikonal equation from the settled neighbours of a cell with this `margin`."""
    step = CELL_SIZE
    if is_inflated and margin < TIGHT_MARGIN:
        step *= CONTACT_COST * (TIGHT_COST / CONTACT_COST) ** (margin / TIGHT_MARGIN)
    elif is_inflated:
        nearness = max(INFLATION_MARGIN - margin, 0.0) / (INFLATION_MARGIN - TIGHT_MARGIN)
        step *= 1 + (TIGHT_COST - 1) * nearness**2
    horizontal = vertical = math.inf
    for sign in (-1, 1):
        if is_settled[cell + sign]:
            horizontal = min(horizontal, values[cell + sign])
        if is_settled[cell + sign * width]:
            vertical = min(vertical, values[cell + sign * width])
    if not abs(horizontal - vertical) < step:
        return min(horizontal, vertical) + step
    return (horizontal + vertical + math.sqrt(2 * step**2 - (horizontal - vertical) ** 2)) / 2


@numba.njit(cache=True, error_model="numpy")
def _expand(
    grid: np.ndarray,
    is_settled: np.ndarray,
    order: np.ndarray,
    count: int,
    frontier: np.ndarray,
    clearances: np.ndarray,
    radius: float,
    is_inflated: bool,
    max_value: float,
    target: int,
) -> tuple[int, np.ndarray]:
    """Returns the new settled count and frontier. The queue is a ring of unsorted buckets."""
    values, width = grid.reshape(-1), grid.shape[1]
    # Each bucket is a linked list of nodes. A cell is queued again whenever its value falls.
    heads = np.full(BUCKET_COUNT, -1, np.int32)
    cells = np.empty(len(frontier) + 4 * (len(values) - count), np.int32)
    links, node_count, queued_count, bucket = np.empty_like(cells), 0, 0, 2**40

    def push(cell: int, node: int, first_bucket: int) -> None:
        index = min(max(int(values[cell] / BUCKET_WIDTH), first_bucket), first_bucket + LAST_BUCKET)
        cells[node], links[node] = cell, heads[index & LAST_BUCKET]
        heads[index & LAST_BUCKET] = node

    for cell in frontier:
        bucket = min(bucket, int(values[cell] / BUCKET_WIDTH))
    for cell in frontier:
        push(cell, node_count, bucket)
        node_count, queued_count = node_count + 1, queued_count + 1
    while queued_count and bucket * BUCKET_WIDTH <= max_value:
        node = heads[bucket & LAST_BUCKET]
        if node < 0:
            bucket += 1
            continue
        cell, heads[bucket & LAST_BUCKET] = cells[node], links[node]
        queued_count -= 1
        if is_settled[cell]:
            continue
        is_settled[cell], order[count] = True, cell
        count += 1
        if cell == target:
            max_value = values[cell] + 3 * CELL_SIZE
        for other in (cell - 1, cell + 1, cell - width, cell + width):
            margin = clearances[other] - radius
            if margin >= 0 and not is_settled[other]:
                value = _solve_cell(values, is_settled, width, other, margin, is_inflated)
                if value < values[other]:
                    values[other] = value
                    push(other, node_count, bucket)
                    node_count, queued_count = node_count + 1, queued_count + 1
    remaining = list(frontier[:0])
    for node in heads:
        while node >= 0:
            if not is_settled[cells[node]]:
                remaining.append(cells[node])
                is_settled[cells[node]] = True  # until the end of this loop, to skip duplicates
            node = links[node]
    for cell in remaining:
        is_settled[cell] = False
    return count, np.array(remaining)


@numba.njit(cache=True)
def _rewind(
    grid: np.ndarray,
    is_settled: np.ndarray,
    order: np.ndarray,
    count: int,
    frontier: np.ndarray,
    clearances: np.ndarray,
    radius: float,
    is_inflated: bool,
    goals: np.ndarray,
    source_radius: float,
    value: float,
) -> tuple[int, np.ndarray]:
    values, width, kept_count = grid.reshape(-1), grid.shape[1], count
    value = value - 2 * BUCKET_WIDTH if value > source_radius + CELL_SIZE else -1.0
    while kept_count and values[order[kept_count - 1]] >= value:
        kept_count -= 1
    discarded = order[kept_count : count + len(frontier)]
    for index, cell in enumerate(frontier):
        order[count + index] = cell
    for cell in discarded:
        values[cell], is_settled[cell] = np.inf, False
    cells = list(frontier[:0])
    for cell in discarded:
        margin = clearances[cell] - radius
        if margin >= 0 and (
            is_settled[cell - 1]
            | is_settled[cell + 1]
            | is_settled[cell - width]
            | is_settled[cell + width]
        ):
            values[cell] = _solve_cell(values, is_settled, width, cell, margin, is_inflated)
            cells.append(cell)
    for x, y in goals[: 0 if kept_count else len(goals)]:
        window = get_window(grid, x, y, source_radius)
        for row in range(window[0], window[1]):
            for column in range(window[2], window[3]):
                distance = math.hypot((column + 0.5) * CELL_SIZE - x, (row + 0.5) * CELL_SIZE - y)
                if distance <= source_radius and clearances[row * width + column] >= radius:
                    if grid[row, column] == np.inf:
                        cells.append(row * width + column)
                    grid[row, column] = min(grid[row, column], distance)
    return kept_count, np.array(cells)


@numba.njit(cache=True, error_model="numpy")
def trace_path(values: np.ndarray, x: float, y: float, end_value: float, path: np.ndarray) -> int:
    """Descends `values` from a point until `end_value`. Returns the row count written to `path`."""
    for count in range(len(path)):
        row, column = int(y / CELL_SIZE), int(x / CELL_SIZE)
        value = values[row, column]
        if not end_value < value < np.inf:
            return count
        left, right = value - values[row, column - 1], value - values[row, column + 1]
        down, up = value - values[row - 1, column], value - values[row + 1, column]
        slope_x = max(right, 0.0) if right > left else -max(left, 0.0)
        slope_y = max(up, 0.0) if up > down else -max(down, 0.0)
        scale = PATH_STEP / math.sqrt(slope_x**2 + slope_y**2 + 1e-12)
        x, y = x + scale * slope_x, y + scale * slope_y
        next_row = min(max(int(y / CELL_SIZE), 0), values.shape[0] - 1)
        next_column = min(max(int(x / CELL_SIZE), 0), values.shape[1] - 1)
        if not values[next_row, next_column] < value:  # it crossed a narrow valley
            is_horizontal = abs(slope_x) > abs(slope_y)
            x = (column + 0.5 + is_horizontal * np.sign(slope_x)) * CELL_SIZE
            y = (row + 0.5 + (not is_horizontal) * np.sign(slope_y)) * CELL_SIZE
        path[count, 0], path[count, 1] = x, y
    return len(path)


@numba.njit(cache=True)
def find_path_start(
    clearances: np.ndarray, radius: float, x: float, y: float
) -> tuple[float, float]:
    """Returns the point itself, or if it is close to an obstacle, the clearest cell beside it."""
    first_row, end_row, first_column, end_column = get_window(clearances, x, y, 2 * CELL_SIZE)
    best = clearances[int(y / CELL_SIZE), int(x / CELL_SIZE)]
    if best < radius + TIGHT_MARGIN / 2:
        for row in range(first_row, end_row):
            for column in range(first_column, end_column):
                if best < min(clearances[row, column], radius + TIGHT_MARGIN):
                    best = clearances[row, column]
                    x, y = (column + 0.5) * CELL_SIZE, (row + 0.5) * CELL_SIZE
    return x, y
