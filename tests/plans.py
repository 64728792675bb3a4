"""Plans for tests: written out, or drawn by Hypothesis."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from wayout.envs.maps.floor_plan import DANGER, EXIT, FREE, WALL, FloorPlan
from wayout.envs.maps.readers.text import TEXT_LEGEND


def make_plan(*rows):
    return FloorPlan(np.array([[TEXT_LEGEND[cell] for cell in row] for row in rows], np.uint8))


@st.composite
def random_plans(draw):
    """With an exit in the corner, and a free cell beside it."""
    shapes = array_shapes(min_dims=2, max_dims=2, min_side=3, max_side=12)
    kinds = st.sampled_from([FREE] * 5 + [WALL] * 2 + [DANGER])
    cells = draw(arrays(np.uint8, shapes, elements=kinds, fill=st.nothing()))
    cells[0, :2] = EXIT, FREE
    return FloorPlan(cells)


def make_two_room_plan(*door_rows):
    """A 10 x 5 m ROS map at 0.05 m, with a wall at x = 3 m and a door in each range of rows."""
    cells = np.zeros((100, 200), np.uint8)
    cells[:, 60:62] = WALL
    for first_row, end_row in door_rows:
        cells[first_row:end_row, 60:62] = FREE
    return FloorPlan(cells, 0.05, (0.0, 0.0, 0.0))


def make_door_arc_plan(margin=4):
    """A drawing of a room whose door is closed by a one-pixel line at column `margin` + 31."""
    cells = np.pad(np.zeros((20, 28), np.uint8), 2, constant_values=WALL)
    cells[8:16, -2] = FREE
    return FloorPlan(np.pad(cells, margin))
