"""Renders a square view of a navigation episode as an image."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from wayout.envs.core.rendering import FRAME_PIXELS, PALETTE, Color
from wayout.envs.maps.floor_plan import FREE, UNKNOWN, FloorPlan
from wayout.envs.navigation.collision import PERSON_RADIUS
from wayout.envs.navigation.replays import Scenery, Snapshot, capture_scenery, capture_snapshot

if TYPE_CHECKING:
    from wayout.envs.navigation.env import NavigationVectorEnv

ROBOT, TRAIL, PATH, SCAN = (31, 102, 201), (125, 170, 235), (40, 160, 90), (150, 60, 190)
PERSON, PERSON_TAIL, BOX, GRID = (240, 150, 30), (250, 218, 170), (160, 120, 85), (236, 237, 236)
GOAL, COLLISION, WHITE = (26, 127, 60), (195, 18, 28), (255, 255, 255)
SHAPE_COLORS = ROBOT, TRAIL, PATH, SCAN, PERSON, PERSON_TAIL, BOX, GOAL, COLLISION
# A person's tail is as long as the distance that they walk in this time.
TAIL_SECONDS = 0.6
# In metres: the space around a route, the side of `render`'s view, and the spacing of grid lines.
ROUTE_MARGIN, FOLLOWING_VIEW_SIDE, GRID_SPACING = 1.5, 14.0, 1.0
MIN_GRID_PIXELS = 12
# Pillow does not antialias shapes, so they are drawn this many times larger.
SUPERSAMPLING = 2
SCAN_DOT = np.argwhere(np.ones((2 * SUPERSAMPLING,) * 2)) - SUPERSAMPLING + 0.5


class View(NamedTuple):
    """A square on the plan's grid."""

    corner: np.ndarray
    side: float

    def get_cell_bounds(self, plan: FloorPlan) -> tuple[slice, slice]:
        """Returns the rows and the columns of `plan` that are in view."""
        size = plan.width, plan.height
        left, top = np.clip(np.floor(self.corner), 0, size).astype(int)
        right, bottom = np.clip(np.ceil(self.corner + self.side), 0, size).astype(int)
        return slice(top, bottom), slice(left, right)


def fit_view(scenery: Scenery, positions: Sequence[np.ndarray]) -> View:
    """Returns the smallest view that has a margin around the goal and `positions`."""
    points = np.array([scenery.goal, *positions])
    low, high = points.min(0), points.max(0)
    side = (high - low).max() + 2 * ROUTE_MARGIN / scenery.plan.cell_size
    return View((low + high - side) / 2, side)


class SceneRenderer:
    """Draws snapshots over one episode's scenery, in images of `size` x `size` pixels."""

    def __init__(self, scenery: Scenery, view: View, size: int) -> None:
        self._view, self._scale = view, SUPERSAMPLING * size / view.side
        self._pixels_per_metre = self._scale / scenery.plan.cell_size
        self._background = self._draw_plan(scenery.plan, SUPERSAMPLING * size)
        draw = ImageDraw.Draw(self._background)
        for box in scenery.boxes:
            draw.polygon(self._to_pixels(box), BOX)
        goal = self._to_pixels(scenery.goal)
        radius = max(scenery.goal_tolerance * self._pixels_per_metre, 6 * SUPERSAMPLING)
        draw.circle(goal, radius, None, GOAL, 2 * SUPERSAMPLING)
        draw.circle(goal, 3 * SUPERSAMPLING, GOAL)

    def _draw_plan(self, plan: FloorPlan, size: int) -> Image.Image:
        """Samples the cell under each pixel, and rules the free ones with a grid."""
        coordinates = self._view.corner[:, None] + (np.arange(size) + 0.5) / self._scale
        columns, rows = np.floor(coordinates).astype(int)
        cells = plan.cells[np.ix_(rows.clip(0, plan.height - 1), columns.clip(0, plan.width - 1))]
        cells[(rows < 0) | (rows >= plan.height)] = UNKNOWN
        cells[:, (columns < 0) | (columns >= plan.width)] = UNKNOWN
        colors = PALETTE[cells]
        if (spacing := GRID_SPACING * self._pixels_per_metre) > MIN_GRID_PIXELS * SUPERSAMPLING:
            is_line = coordinates[:, ::SUPERSAMPLING] * self._scale % spacing < SUPERSAMPLING
            is_column_line, is_row_line = is_line.repeat(SUPERSAMPLING, axis=1)
            colors[(is_row_line[:, None] | is_column_line) & (cells == FREE)] = GRID
        return Image.fromarray(colors)

    def _to_pixels(self, points: np.typing.ArrayLike) -> list[float]:
        return ((points - self._view.corner) * self._scale).ravel().tolist()

    def render(
        self, snapshot: Snapshot, trail: Sequence[np.ndarray] = (), has_collided: bool = False
    ) -> Image.Image:
        """`trail` holds the robot's positions so far."""
        image = self._background.copy()
        draw, position = ImageDraw.Draw(image), snapshot.pose[:2]
        self._draw_people(draw, snapshot)
        scan_pixels = np.reshape(self._to_pixels(snapshot.scan_points), (-1, 1, 2))
        draw.point((scan_pixels + SCAN_DOT).ravel().tolist(), SCAN)
        self._draw_line(draw, [position, *snapshot.path], PATH, 1.5)
        self._draw_line(draw, trail, TRAIL, 3)
        draw.polygon(self._to_pixels(snapshot.footprint), COLLISION if has_collided else ROBOT)
        center, yaw = self._to_pixels(position), snapshot.pose[2]
        offsets = snapshot.footprint - position
        heading = np.array([np.cos(yaw), -np.sin(yaw)])
        self._draw_line(
            draw, [position, position + heading * (offsets @ heading).max()], WHITE, 1.5
        )
        radius = np.linalg.norm(offsets, axis=1).max() * self._scale
        if has_collided:
            draw.circle(center, radius + 14 * SUPERSAMPLING, None, COLLISION, 3 * SUPERSAMPLING)
        elif radius < 5 * SUPERSAMPLING:  # the footprint alone is hard to find
            draw.circle(center, 8 * SUPERSAMPLING, None, ROBOT, 2 * SUPERSAMPLING)
        return image.reduce(SUPERSAMPLING)

    def _draw_people(self, draw: ImageDraw.ImageDraw, snapshot: Snapshot) -> None:
        radius = PERSON_RADIUS * self._pixels_per_metre
        for person, velocity in zip(snapshot.people, snapshot.people_velocities, strict=True):
            side = velocity[::-1] * (1, -1) * radius / self._scale / (np.hypot(*velocity) + 1e-9)
            tail = [person + side, person - TAIL_SECONDS * velocity, person - side]
            draw.polygon(self._to_pixels(tail), PERSON_TAIL)
        for person in snapshot.people:
            draw.circle(self._to_pixels(person), radius, PERSON)

    def _draw_line(
        self, draw: ImageDraw.ImageDraw, points: Sequence[np.ndarray], color: Color, width: float
    ) -> None:
        if len(points) > 1:
            draw.line(self._to_pixels(points), color, round(width * SUPERSAMPLING))


def render_frame(envs: NavigationVectorEnv, index: int, has_collided: bool) -> np.ndarray:
    """Renders the surroundings of the robot in env `index`."""
    scenery, snapshot = capture_scenery(envs, index), capture_snapshot(envs, index)
    side = FOLLOWING_VIEW_SIDE / scenery.plan.cell_size
    renderer = SceneRenderer(scenery, View(snapshot.pose[:2] - side / 2, side), FRAME_PIXELS)
    return np.array(renderer.render(snapshot, (), has_collided))
