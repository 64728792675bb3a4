"""Generators of static obstacles at a robot's scale: clutter, rooms and corridors, and boxes."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from wayout.envs.maps.floor_plan import DANGER, FREE, WALL, FloorPlan
from wayout.envs.maps.generators import generate_plan
from wayout.envs.navigation.onboard.layout import Robot

# Sizes below are for a robot of this width, and scale with the robot.
REFERENCE_WIDTH = 0.42
CELL_SIZE = 0.1
BOX_SIDES = (0.3, 0.8)
MAP_WINDOW_SIDE = 12.0


def get_world_scale(robot: Robot) -> float:
    return max(2 * robot.inscribed_radius / REFERENCE_WIDTH, 0.75)


def generate_clutter(rng: np.random.Generator, scale: float) -> FloorPlan:
    """Returns a hall with blobs, poles and thin walls."""
    height, width = rng.integers((40, 90), (100, 120))
    is_blocked = np.zeros((height, width), bool)
    if rng.random() < 0.7:
        pitch = int(rng.choice([1, 1, 2]))
        noise = rng.random((height // pitch + 1, width // pitch + 1))
        noise = ndimage.gaussian_filter(noise, rng.uniform(1, 2.6) / pitch)
        is_blob = noise > np.quantile(noise, 1 - rng.uniform(0.04, 0.2))
        is_blocked = is_blob.repeat(pitch, 0).repeat(pitch, 1)[:height, :width]
    image = Image.fromarray(is_blocked)
    draw, area = ImageDraw.Draw(image), height * width * CELL_SIZE**2
    max_radius = rng.choice([0.7, 1.5, 3.5])
    for _ in range(int(area * rng.uniform(0, 0.3 if is_blocked.any() else 0.9))):
        draw.circle(tuple(rng.uniform(0, (width, height))), rng.uniform(0.5, max_radius), 1)
    for _ in range(int(area * rng.uniform(-0.1, 0.12))):
        start = rng.uniform(0, (width, height))
        draw.line([*start, *(start + rng.uniform(-15, 15, 2))], 1, 2)
    return _make_plan(np.array(image), scale)


def generate_rooms(rng: np.random.Generator, scale: float) -> FloorPlan:
    """Returns rooms or corridors whose narrowest doors are 0.6 to 1 m wide."""
    plan = generate_plan("rooms" if rng.random() < 0.7 else "maze", (20, 24), rng)
    factor = int(rng.integers(5, 7))
    is_wall = np.pad((plan.cells == WALL).repeat(factor, 0).repeat(factor, 1), 1)
    # Thinning the walls widens each door by as much.
    return _make_plan(ndimage.minimum_filter(is_wall, int(rng.integers(2, factor + 1))), scale)


def crop_plan(rng: np.random.Generator, plan: FloorPlan, scale: float) -> FloorPlan:
    """Returns a window of `plan` around a random free cell, in a random orientation."""
    is_free = plan.cells[(row := int(rng.integers(plan.height)))] < DANGER
    column = rng.choice(np.flatnonzero(is_free)) if is_free.any() else 0
    half_side = int(MAP_WINDOW_SIDE * scale / plan.cell_size / 2) + 1
    rows, columns = (slice(max(at - half_side, 0), at + half_side) for at in (row, column))
    is_blocked = np.rot90(plan.cells[rows, columns] >= DANGER, int(rng.integers(4)))
    return _make_plan(is_blocked, plan.cell_size / CELL_SIZE)


def _make_plan(is_blocked: np.ndarray, scale: float) -> FloorPlan:
    cells = np.ascontiguousarray(np.where(is_blocked, WALL, FREE), np.uint8)
    return FloorPlan(cells, CELL_SIZE * scale, (0.0, 0.0, 0.0))


def generate_boxes(rng: np.random.Generator, centers: np.ndarray) -> np.ndarray:
    """Returns `Scene.boxes` of random sides and yaws at `centers` [n, 2]."""
    half_sides = rng.uniform(*BOX_SIDES, (len(centers), 2)) / 2
    yaws = rng.uniform(0, np.pi, len(centers))
    return np.column_stack([centers, half_sides, np.cos(yaws), np.sin(yaws)])
