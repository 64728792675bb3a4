"""Plans a path on the static map, if there is one, and on the obstacles that scans have shown."""

import math

import numba
import numpy as np

from wayout.common.errors import InputError
from wayout.envs.navigation import costmap
from wayout.envs.navigation.costmap import CELL_SIZE, TIGHT_MARGIN, CostField, get_window, stamp_box
from wayout.envs.navigation.onboard import layout, scans
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.motion import rotate_into
from wayout.envs.navigation.onboard.observation import write_path

# Without a map, the grid extends at least this far around the start and the goal.
MIN_MARGIN = 15.0
MAX_UNMAPPED_DISTANCE = 200.0
MAPPING_DISTANCE, FREE_MARGIN = 6.0, 0.15
# A cell becomes an obstacle once it has been hit for this long, which a walking person's is not.
CONFIRMATION_SECONDS = 0.4
# The planner replans at the first interval, or at the second if a new obstacle blocks the path.
REPLAN_SECONDS, URGENT_REPLAN_SECONDS = 1.0, 0.3
RELEVANT_MARGIN = 0.4
# Returns this near the goal are not mapped, so that someone who stands on it does not block it.
UNMAPPED_GOAL_RADIUS = 0.3
MAX_OBSTACLES = 50_000
PATH_VERTEX_COUNT = round(layout.PATH_POINT_COUNT * layout.PATH_SPACING / costmap.PATH_STEP) + 2
NO_VERTICES = np.empty((0, 2))


class GlobalPlanner:
    """One episode's planner, after Nav2's NavFn planner and obstacle layer.

    Args:
        clearances: The static map, from `compute_clearances`. Without one, all space is assumed
            free until a scan shows otherwise.
    """

    def __init__(
        self,
        robot: Robot,
        start: tuple[float, float],
        goal: tuple[float, float],
        tolerance: float,
        clearances: np.ndarray | None = None,
    ) -> None:
        self._corner, self._reach = (0.0, 0.0), costmap.get_max_clearance(robot)
        if clearances is None:
            if (distance := math.dist(start, goal)) > MAX_UNMAPPED_DISTANCE:
                raise InputError(
                    f"the goal is {distance:,.0f} m away, and the limit without a map is "
                    f"{MAX_UNMAPPED_DISTANCE:g} m"
                )
            margin = max(MIN_MARGIN, distance / 2)
            self._corner = min(start[0], goal[0]) - margin, min(start[1], goal[1]) - margin
            width, height = np.ceil((np.abs(np.subtract(start, goal)) + 2 * margin) / CELL_SIZE)
            clearances = np.full((int(height), int(width)), self._reach, np.float32)
            costmap.block_border(clearances)
        self._static_clearances, self._clearances = clearances, clearances.copy()
        self._goal = goal[0] - self._corner[0], goal[1] - self._corner[1]
        self._radius = robot.inscribed_radius
        self._field = CostField(
            self._clearances, np.array([self._goal]), tolerance, self._radius, is_inflated=True
        )
        self._confirmation_count = max(round(CONFIRMATION_SECONDS / robot.period), 1)
        self._period, self._plan_scan_count = robot.period, 0
        # For each cell: the last scan that hit it, and the length of that run of hits.
        self._hits = np.zeros((*clearances.shape, 2), np.int32)
        self._obstacles, self._obstacle_count = np.empty((MAX_OBSTACLES, 2)), 0
        self._scan = np.zeros((4, scans.BIN_COUNT), np.float32)
        self._path = np.empty((PATH_VERTEX_COUNT, 2))
        self._scan_count, self._stale_value = 0, math.inf
        self._planned_obstacle_count, self._has_removals = 0, False

    def update(self, observation: np.ndarray, x: float, y: float, yaw: float) -> None:
        """Adds the scan of `observation`, taken at this pose, and writes the goal and the path."""
        x, y = x - self._corner[0], y - self._corner[1]
        self._scan_count += 1
        grids = self._static_clearances, self._clearances, self._hits, self._field.values
        self._obstacle_count, has_removals, changed_value = _update_obstacles(
            observation,
            (x, y, yaw),
            self._goal,
            *grids,
            self._obstacles,
            self._obstacle_count,
            self._scan,
            self._scan_count,
            self._confirmation_count,
            self._reach,
        )
        self._stale_value = min(self._stale_value, changed_value)
        self._has_removals |= has_removals
        path = self._find_path(x, y)
        if has_removals and path is None:  # the goal's own cells may have been blocked
            self._stale_value = 0.0
        if self._stale_value < math.inf and self._is_replanning_due(path):
            self._field.rewind(self._stale_value)
            self._stale_value, self._plan_scan_count = math.inf, self._scan_count
            self._planned_obstacle_count, self._has_removals = self._obstacle_count, False
            path = self._find_path(x, y)
        write_path(observation, x, y, yaw, NO_VERTICES if path is None else path, *self._goal)
        if path is None:
            observation[layout.HAS_PATH] = observation[layout.PATH : layout.RANGES] = 0.0

    def _is_replanning_due(self, path: np.ndarray | None) -> bool:
        seconds = (self._scan_count - self._plan_scan_count + 0.5) * self._period
        if seconds < URGENT_REPLAN_SECONDS:
            return False
        if path is None or (self._has_removals and seconds >= REPLAN_SECONDS):
            return True
        # New obstacles only raise costs, so a path that they are not near is still the cheapest.
        margin = TIGHT_MARGIN if seconds < REPLAN_SECONDS else RELEVANT_MARGIN
        first = 0 if self._has_removals else self._planned_obstacle_count
        return _are_near(path, self._obstacles[first : self._obstacle_count], self._radius + margin)

    def _find_path(self, x: float, y: float) -> np.ndarray | None:
        field, (height, width) = self._field, self._clearances.shape
        if not (0 <= x < width * CELL_SIZE and 0 <= y < height * CELL_SIZE):
            return None
        x, y = costmap.find_path_start(self._clearances, self._radius, x, y)
        cell = int(y / CELL_SIZE), int(x / CELL_SIZE)
        if self._clearances[cell] >= self._radius:
            field.expand(target=cell)
        if field.values[cell] == math.inf:
            return None
        return self._path[: costmap.trace_path(field.values, x, y, field.source_radius, self._path)]


@numba.njit(cache=True)
def _update_obstacles(
    observation: np.ndarray,
    pose: tuple[float, float, float],
    goal: tuple[float, float],
    static_clearances: np.ndarray,
    clearances: np.ndarray,
    hits: np.ndarray,
    values: np.ndarray,
    obstacles: np.ndarray,
    count: int,
    scan: np.ndarray,
    scan_number: int,
    confirmation_count: int,
    reach: float,
) -> tuple[int, bool, float]:
    """Removes the obstacles that the scan sees through, and adds those that it confirms.

    Returns the obstacle count, whether any was removed, and the lowest of `values` that a change
    can affect.
    """
    x, y, yaw = pose
    cos, sin, changed_value = math.cos(yaw), math.sin(yaw), math.inf
    previous_count = count
    scans.bin_scan(observation, scan)
    for index in range(count - 1, -1, -1):
        point_x, point_y = obstacles[index, 0], obstacles[index, 1]
        forward, left = rotate_into(point_x - x, point_y - y, cos, sin)
        if forward**2 + left**2 > MAPPING_DISTANCE**2:
            continue
        if scans.is_seen_free(scan[scans.RANGE], forward, left, FREE_MARGIN):
            count -= 1
            obstacles[index] = obstacles[count]
            top, bottom, first, end = get_window(clearances, point_x, point_y, reach)
            clearances[top:bottom, first:end] = static_clearances[top:bottom, first:end]
            for other_x, other_y in obstacles[:count]:
                if max(abs(other_x - point_x), abs(other_y - point_y)) < 2 * reach + CELL_SIZE:
                    stamp_box(clearances, other_x, other_y, 0.0, 0.0, 1.0, 0.0, reach)
            changed_value = min(changed_value, _get_min_value(values, point_x, point_y, reach))
    has_removals = count < previous_count

    max_distance = min(MAPPING_DISTANCE, observation[layout.MAX_RANGE])
    first_angle, increment = (
        yaw + observation[layout.ANGLE_MIN],
        observation[layout.ANGLE_INCREMENT],
    )
    for ray, distance in enumerate(observation[layout.RANGES :]):
        if not 0 < distance < max_distance or count == len(obstacles):
            continue
        point_x = x + distance * math.cos(first_angle + ray * increment)
        point_y = y + distance * math.sin(first_angle + ray * increment)
        row, column = math.floor(point_y / CELL_SIZE), math.floor(point_x / CELL_SIZE)
        if not (0 <= row < hits.shape[0] and 0 <= column < hits.shape[1]):
            continue
        # Range noise would otherwise thicken every known surface.
        if clearances[row, column] < 0.9 * CELL_SIZE or hits[row, column, 0] == scan_number:
            continue
        is_consecutive = scan_number - hits[row, column, 0] <= 2
        hits[row, column, 0] = scan_number
        hits[row, column, 1] = hits[row, column, 1] + 1 if is_consecutive else 1
        is_at_goal = math.hypot(point_x - goal[0], point_y - goal[1]) < UNMAPPED_GOAL_RADIUS
        if hits[row, column, 1] >= confirmation_count and not is_at_goal:
            obstacles[count, 0], obstacles[count, 1] = point_x, point_y
            count += 1
            stamp_box(clearances, point_x, point_y, 0.0, 0.0, 1.0, 0.0, reach)
            changed_value = min(changed_value, _get_min_value(values, point_x, point_y, reach))
    return count, has_removals, changed_value


@numba.njit(cache=True)
def _get_min_value(values: np.ndarray, x: float, y: float, reach: float) -> float:
    top, bottom, first, end = get_window(values, x, y, reach + CELL_SIZE)
    return values[top:bottom, first:end].min()


@numba.njit(cache=True)
def _are_near(points: np.ndarray, others: np.ndarray, distance: float) -> bool:
    for other in range(len(others)):
        for index in range(len(points)):
            dx, dy = points[index, 0] - others[other, 0], points[index, 1] - others[other, 1]
            if dx * dx + dy * dy < distance * distance:
                return True
    return False
