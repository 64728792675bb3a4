"""Procedural floor plans: rooms and corridors, mazes, and clutter."""

import numpy as np

from wayout.envs.maps.floor_plan import FREE, WALL, FloorPlan


def generate_plan(kind: str, side_range: tuple[int, int], rng: np.random.Generator) -> FloorPlan:
    """Generates a plan of `kind` "rooms", "maze" or "clutter".

    Its height and width, in cells, are sampled from the inclusive `side_range`.
    """
    cells = np.full(rng.integers(side_range[0], side_range[1] + 1, 2), WALL, np.uint8)
    {"rooms": _generate_rooms, "maze": _generate_maze, "clutter": _generate_clutter}[kind](
        cells, rng
    )
    # A random rotation removes the generators' bias towards one corner.
    return FloorPlan(np.ascontiguousarray(np.rot90(cells, int(rng.integers(4)))))


def _generate_rooms(cells: np.ndarray, rng: np.random.Generator) -> None:
    if rng.random() < 0.5:
        room_side = int(rng.integers(3, min(12, min(cells.shape) // 2)))
        _carve_room_lattice(
            cells,
            rng,
            room_side,
            door_width=1 + (rng.random() < 0.3),
            loop_probability=rng.uniform(0.2, 0.9),
        )
        return
    cells[1:-1, 1:-1] = FREE
    _divide_recursively(cells[1:-1, 1:-1], rng, int(rng.integers(3, 11)), int(rng.integers(1, 4)))
    if rng.random() < 0.5:
        _scatter_obstacles(cells, rng, area_fraction=rng.uniform(0, 0.1), max_side=4)


def _generate_maze(cells: np.ndarray, rng: np.random.Generator) -> None:
    room_side = int(rng.choice([1, 2, 2, 3, 4]))
    _carve_room_lattice(
        cells,
        rng,
        room_side,
        door_width=room_side,
        loop_probability=float(rng.choice([0, 0, 0.03, 0.1])),
    )


def _generate_clutter(cells: np.ndarray, rng: np.random.Generator) -> None:
    cells[:] = FREE
    max_side = min(int(rng.choice([1, 3, 6, 12, 20])), min(cells.shape) // 2)
    _scatter_obstacles(cells, rng, rng.uniform(0.05, 0.3 if max_side == 1 else 0.45), max_side)


def _scatter_obstacles(
    cells: np.ndarray, rng: np.random.Generator, area_fraction: float, max_side: int
) -> None:
    """Adds rectangles whose areas sum to about `area_fraction` of the plan."""
    obstacle_count = int(area_fraction * cells.size / ((1 + max_side) / 2) ** 2)
    top_left_corners = rng.integers(cells.shape, size=(obstacle_count, 2))
    bottom_right_corners = top_left_corners + rng.integers(1, max_side + 1, (obstacle_count, 2))
    for top, left, bottom, right in np.hstack([top_left_corners, bottom_right_corners]).tolist():
        cells[top:bottom, left:right] = WALL


def _carve_room_lattice(
    cells: np.ndarray,
    rng: np.random.Generator,
    room_side: int,
    door_width: int,
    loop_probability: float,
) -> None:
    """Carves square rooms and joins them by a randomized depth-first search.

    Each other wall between two rooms gets a door with `loop_probability`.
    """
    pitch = room_side + 1
    height, width = (length // pitch for length in cells.shape)
    rooms = cells[: height * pitch, : width * pitch].reshape(height, pitch, width, pitch)
    rooms[:, 1:, :, 1:] = FREE
    # [2, height, width]: whether a room has a door in its top wall, and in its left wall.
    has_door = rng.random((2, height, width)) < loop_probability
    has_door[0, 0], has_door[1, :, 0] = False, False
    unvisited = {(row, column) for row in range(height) for column in range(width)}
    stack, uniforms = [(0, 0)], iter(rng.random(height * width).tolist())
    while stack:
        row, column = stack[-1]
        unvisited.discard(stack[-1])
        neighbors = [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]
        if candidates := [room for room in neighbors if room in unvisited]:
            stack.append(candidates[int(next(uniforms) * len(candidates))])
            has_door[int(stack[-1][0] == row), *max(stack[-2:])] = True
        else:
            stack.pop()
    for walls, is_open in zip((rooms[:, 0], rooms[..., 0].swapaxes(1, 2)), has_door, strict=True):
        door_offsets = np.arange(pitch) - rng.integers(
            1, pitch - door_width + 1, (height, width, 1)
        )
        walls[is_open[..., None] & (door_offsets >= 0) & (door_offsets < door_width)] = FREE


def _divide_recursively(
    area: np.ndarray, rng: np.random.Generator, min_room_side: int, door_width: int
) -> None:
    """Splits the free `area` in place by a wall or a corridor, and recurses into both parts."""
    if len(area) < area.shape[1]:
        area = area.T
    corridor_width = door_width + 2 if len(area) > 6 * min_room_side else 0
    if len(area) <= 2 * min_room_side + corridor_width:
        return
    split_row = int(rng.integers(min_room_side, len(area) - min_room_side - corridor_width))
    _divide_recursively(area[:split_row], rng, min_room_side, door_width)
    _divide_recursively(area[split_row + corridor_width + 1 :], rng, min_room_side, door_width)
    for row in {split_row, split_row + corridor_width}:
        area[row] = WALL
        door_columns = np.flatnonzero((area[row - 1] == FREE) & (area[row + 1] == FREE))
        for door_column in (
            rng.choice(door_columns, 1 + len(door_columns) // 12) if len(door_columns) else ()
        ):
            area[row, door_column : door_column + door_width] = FREE
