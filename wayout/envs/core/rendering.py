"""Renders plans and robots as RGB arrays."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from wayout.envs.maps import floor_plan as kinds
from wayout.envs.maps.floor_plan import FloorPlan

if TYPE_CHECKING:
    from wayout.envs.core.base_env import BaseVectorEnv

type Color = tuple[int, int, int]

CELL_COLORS = {
    kinds.FREE: (250, 250, 247),
    kinds.START: (190, 215, 245),
    kinds.VICTIM: (245, 190, 60),
    kinds.EXIT: (40, 170, 90),
    kinds.DANGER: (240, 130, 110),
    kinds.HIDDEN_WALL: (200, 185, 160),
    kinds.UNKNOWN: (205, 208, 214),
    kinds.WALL: (45, 50, 60),
}
PALETTE = np.array([CELL_COLORS[kind] for kind in sorted(CELL_COLORS)], np.uint8)
MARKER_COLORS = ROBOT, RAY, TRAIL, FLAME, SMOKE, IN_VIEW = (
    (25, 90, 200),
    (235, 170, 40),
    (110, 160, 230),
    (235, 70, 20),
    (170, 170, 170),
    (255, 238, 180),
)
FRAME_PIXELS = 560


def get_known_bounds(plan: FloorPlan) -> tuple[slice, slice]:
    """Returns the rows and columns that exclude the unknown padding of a ROS map."""
    is_known = plan.cells != kinds.UNKNOWN
    rows, columns = np.flatnonzero(is_known.any(axis=1)), np.flatnonzero(is_known.any(axis=0))
    return (
        slice(max(rows[0] - 2, 0), min(rows[-1] + 3, plan.height)),
        slice(max(columns[0] - 2, 0), min(columns[-1] + 3, plan.width)),
    )


def _join_images(left: Image.Image, right: Image.Image) -> Image.Image:
    """Returns both side by side, with `left` scaled up to the frame size."""
    left = ImageOps.scale(left, FRAME_PIXELS // max(left.size) + 1, Image.Resampling.NEAREST)
    joined = Image.new(
        "RGB", (left.width + right.width + 8, max(left.height, right.height)), "white"
    )
    joined.paste(left, (0, (joined.height - left.height) // 2))
    joined.paste(right, (left.width + 8, 0))
    return joined


def render_frame(envs: BaseVectorEnv, index: int, trail: np.ndarray | None = None) -> np.ndarray:
    """Renders env `index`, beside its camera image if it has one. `trail` holds past poses."""
    plan, pose = envs.get_plan(index), envs.get_poses()[index]
    rows, columns = get_known_bounds(plan)
    cells = plan.cells[rows, columns]
    colors, scale = PALETTE[cells], max(FRAME_PIXELS // max(cells.shape), 1)
    for color, is_tinted in envs.get_overlays(index).items():
        colors[is_tinted[rows, columns] & (cells < kinds.EXIT)] = color
    image = ImageOps.scale(Image.fromarray(colors), scale, Image.Resampling.NEAREST)

    def to_pixels(points: np.ndarray) -> list[float]:
        return ((points - (columns.start, rows.start)) * scale).ravel().tolist()

    draw, center, radius = ImageDraw.Draw(image), to_pixels(pose[:2]), max(0.3 * scale, 5)
    if trail is not None:
        draw.line(to_pixels(trail[:, :2]), TRAIL, width=3)
    for endpoint in envs.get_ray_endpoints(index):
        draw.line(center + to_pixels(endpoint), RAY)
    for hazard in envs.get_hazard_markers(index):
        draw.regular_polygon((*to_pixels(hazard), 1.6 * radius), 3, fill=FLAME)
    for target in envs.get_targets(index):
        draw.circle(to_pixels(target), 1.3 * radius, CELL_COLORS[kinds.VICTIM], "black")
    draw.circle(center, radius, ROBOT)
    if len(pose) > 2:
        heading_tip = center + 2 * radius * np.array([np.cos(pose[2]), -np.sin(pose[2])])
        draw.line(center + heading_tip.tolist(), ROBOT, width=3)
    if (camera_image := envs.get_camera_image(index)) is not None:
        image = _join_images(Image.fromarray(camera_image), image)
    return np.array(image)
