"""Everything that the kernels know about one episode's world.

Positions are metres from the plan's lower left corner, with y upward.
"""

from typing import NamedTuple

import numba
import numpy as np

from wayout.envs.maps.floor_plan import FloorPlan
from wayout.envs.maps.ray_casting import build_ray_grid

# Columns of `Scene.starts`.
X, Y, YAW, GOAL_X, GOAL_Y, FRAME, SHORTEST, STEP_LIMIT = range(8)
OPEN_FLOOR_SIDE = 200
NO_GRID, NO_FIELD = np.zeros((4, 0, 0), np.uint8), np.zeros((0, 0), np.float32)


class Scene(NamedTuple):
    starts: np.ndarray
    """[n, 8]: the initial states, of which an episode draws one."""
    grid: np.ndarray = NO_GRID
    """The ray grid of the plan, flipped so that rows grow with y; empty on an open floor."""
    cell_size: float = 1.0
    boxes: np.ndarray = np.zeros((0, 6))
    """[n, 6]: x, y, half length, half width, and the cosine and sine of each box's yaw."""
    people: np.ndarray = np.zeros((0, 5), np.float32)
    """[n, 5]: x and y in one frame and in the next, and 1 if contact counts."""
    frame_starts: np.ndarray = np.zeros(1, np.int64)
    """The first row of `people` for each frame, which is one period, and then the row count."""
    distances: np.ndarray = NO_FIELD
    """The true distances to the goal, for shaping only; if empty, they are straight lines."""
    path_costs: np.ndarray = NO_FIELD
    """In training, the planner's costs on the mapped obstacles; if empty, the path is straight."""
    known_clearances: np.ndarray = NO_FIELD
    """The costmap of the mapped obstacles; empty if the planner has no map."""


class World(NamedTuple):
    scene: Scene
    plan: FloorPlan
    reference_length: float = np.nan
    """In a scenario, the length that BARN's score refers to."""


def build_scene_grid(plan: FloorPlan) -> np.ndarray:
    return build_ray_grid(plan.cells[::-1])


def make_open_floor(center: tuple[float, float] = (0.0, 0.0)) -> FloorPlan:
    """Returns the plan on which an open floor is drawn. `center` is in user coordinates."""
    origin = center[0] - OPEN_FLOOR_SIDE / 2, center[1] - OPEN_FLOOR_SIDE / 2, 0.0
    return FloorPlan(np.zeros((OPEN_FLOOR_SIDE, OPEN_FLOOR_SIDE), np.uint8), 1.0, origin)


def to_metres(plan: FloorPlan, grid_points: np.typing.ArrayLike) -> np.ndarray:
    """Converts [..., 2] from the plan's grid coordinates to a scene's."""
    return (np.asarray(grid_points) * (1, -1) + (0, plan.height)) * plan.cell_size


def to_grid_points(plan: FloorPlan, positions: np.typing.ArrayLike) -> np.ndarray:
    """The inverse of `to_metres`."""
    return np.asarray(positions) / plan.cell_size * (1, -1) + (0, plan.height)


@numba.njit(cache=True, inline="always")
def get_frame_people(scene: Scene, frame: int) -> np.ndarray:
    last = len(scene.frame_starts) - 1
    return scene.people[
        scene.frame_starts[min(frame, last)] : scene.frame_starts[min(frame + 1, last)]
    ]
