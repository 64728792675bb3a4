"""Turn-by-turn directions for a route over cells."""

import itertools

import numpy as np

from wayout.envs.maps.floor_plan import FloorPlan


def cells_to_points(plan: FloorPlan, cells: np.typing.ArrayLike) -> list:
    """Converts (row, column) pairs, shape (..., 2), to the X,Y of their centers as JSON values."""
    points = plan.get_cell_centers(cells)
    return (points.astype(int) if plan.origin is None else points.round(3)).tolist()


def format_point(point: list[float]) -> str:
    return "{:g},{:g}".format(*point)


def format_directions(plan: FloorPlan, cells: np.ndarray) -> list[str]:
    """Returns one instruction per straight segment of a 4-connected route of (row, column)."""
    points = cells_to_points(plan, cells)
    lines, index, previous_move = [f"Enter at {format_point(points[0])}."], 0, None
    for (dy, dx), segment in itertools.groupby(np.diff(cells, axis=0).tolist()):
        step_count = len(list(segment))
        index += step_count
        verb = "Go"
        if previous_move:
            is_right_turn = previous_move[1] * dy - previous_move[0] * dx > 0
            verb = f"Turn {'right' if is_right_turn else 'left'}, and go"
        lines.append(f"{verb} {step_count * plan.cell_size:g} m to {format_point(points[index])}.")
        previous_move = dy, dx
    return lines
