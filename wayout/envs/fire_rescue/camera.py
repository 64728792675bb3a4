"""A greyscale first-person camera with a 90-degree field of view.

It casts one ray per image column for the walls, and then draws sprites. Each sprite's appearance is
hashed from the scene's seed and its cell, so a scene is stored as a few numbers.
"""

import math
from functools import cache
from typing import Any

import numba
import numpy as np

from wayout.envs.core.rng import hash_to_uniform
from wayout.envs.fire_rescue.actions import MOVES
from wayout.envs.fire_rescue.sprites import FIRST_OBJECT, FLAME, build_sprite_table
from wayout.envs.maps.floor_plan import DANGER, EXIT, UNKNOWN, WALL, FloorPlan, make_kind_mask
from wayout.envs.maps.ray_casting import KIND_MASK, RAY, build_ray_grid, cast_rays, init_ray

IMAGE_SIZE, FOCAL_LENGTH, HORIZON_ROW = 100, 50.0, 42.0  # pixels
CAMERA_HEIGHT, CEILING_HEIGHT, MAX_DEPTH, LIGHT_FALLOFF = 0.8, 2.5, 12.0, 8.0  # metres
SMOKE_BRIGHTNESS = 0.55
OPAQUE_MASK = make_kind_mask(WALL, UNKNOWN)
NOISE_OFFSET_COUNT = 2**16
NO_POSITION = -1
# Rows and columns index the plan padded with one cell of wall.
SCENE = np.dtype(
    [("seed", "i8"), ("light", "f8"), ("smoke", "f8")]
    + [(name, "i8") for name in ("facing", "victim_row", "victim_column")]
    + [(name, "i8") for name in ("fire_row", "fire_column")]
)

type View = tuple[int, int, int, int]
"""The camera's row and column, and the row and column steps of its forward direction."""
type Parameters = tuple[float, float, float]
"""The cell size in metres, the noise's standard deviation, and a cell's object probability."""
type Background = tuple[np.ndarray, np.ndarray]


class Camera:
    """Renders `plan`. `noise` is a standard deviation as a fraction of the intensity range, and
    `clutter` is in objects per square metre."""

    def __init__(self, plan: FloorPlan, noise: float, clutter: float) -> None:
        self._grid = build_ray_grid(plan.cells)
        self._parameters = (plan.cell_size, noise, clutter * plan.cell_size**2)
        self._tables = (_render_background(), _get_noise_table(), *build_sprite_table())

    def render(
        self,
        episodes: np.ndarray,
        scenes: np.ndarray,
        env_indices: np.ndarray,
        directions: np.ndarray,
        frames: np.ndarray,
    ) -> None:
        """Renders the views of `env_indices` into `frames`.

        Args:
            episodes: Episode records [env], with each robot's position and step count.
            scenes: SCENE records [env].
            env_indices: The envs to render [batch].
            directions: Indices into MOVES [batch, view].
            frames: The uint8 output [env, view, ...], with IMAGE_SIZE x IMAGE_SIZE pixels per view.
        """
        _render_frames(
            episodes,
            scenes,
            env_indices,
            directions,
            self._grid,
            self._parameters,
            self._tables,
            frames,
        )


@cache
def _get_noise_table() -> np.ndarray:
    """Returns normal samples. Frames use random slices, since sampling costs more than drawing."""
    return np.random.default_rng(0).standard_normal(
        NOISE_OFFSET_COUNT + IMAGE_SIZE * IMAGE_SIZE, np.float32
    )


def _render_background() -> Background:
    """Returns the image of the ceiling and the tiled floor, and each row's depth in metres."""
    pixel_y, pixel_x = np.ogrid[
        0.5 - HORIZON_ROW : IMAGE_SIZE - HORIZON_ROW, 0.5 - IMAGE_SIZE / 2 : IMAGE_SIZE / 2
    ]
    depth = (
        FOCAL_LENGTH
        * np.where(pixel_y > 0, CAMERA_HEIGHT, CAMERA_HEIGHT - CEILING_HEIGHT)
        / pixel_y
    )
    tiles = (np.floor(2 * depth + 0.5) + np.floor(2 * depth * pixel_x / FOCAL_LENGTH + 0.5)) % 2
    shade = np.where(pixel_y > 0, 0.36 + 0.08 * tiles, 0.7)
    return (shade / (1 + depth / LIGHT_FALLOFF)).astype(np.float32), depth[:, 0].copy()


@numba.njit(cache=True, inline="always")
def _apply_smoke(brightness: float, distance: float, smoke: float) -> float:
    """Blends `brightness` into the smoke's over `distance` metres, by the Beer-Lambert law."""
    return SMOKE_BRIGHTNESS + (brightness - SMOKE_BRIGHTNESS) * np.exp(-smoke * distance)


@numba.njit(cache=True, fastmath=True)
def _render_frames(
    episodes: np.ndarray,
    scenes: np.ndarray,
    env_indices: np.ndarray,
    directions: np.ndarray,
    grid: np.ndarray,
    parameters: Parameters,
    tables: tuple[Background, np.ndarray, np.ndarray, np.ndarray],
    frames: np.ndarray,
) -> None:
    background, noise_table, sprite_offsets, strokes = tables
    image, depths = np.empty((IMAGE_SIZE, IMAGE_SIZE), np.float32), np.empty(IMAGE_SIZE, np.float32)
    rays, walls = np.empty(IMAGE_SIZE, RAY), np.empty((6, IMAGE_SIZE), np.float32)
    for batch_index, env_index in enumerate(env_indices):
        episode, scene = episodes[env_index], scenes[env_index]
        row, column = int(episode.y), int(episode.x)
        cell_light = 0.85 + 0.3 * hash_to_uniform(scene.seed, row * grid.shape[2] + column, -1)
        gain = np.float32(255 * scene.light * cell_light)
        noise_std = np.float32(255 * parameters[1])
        for view_index in range(directions.shape[1]):
            view = (
                row,
                column,
                MOVES[directions[batch_index, view_index], 0],
                MOVES[directions[batch_index, view_index], 1],
            )
            _cast_wall_columns(grid, view, (parameters[0], scene.smoke), rays, depths, walls)
            _draw_walls(image, background, walls, scene.smoke)
            _draw_sprites(
                image, depths, grid, view, scene, episode.steps, parameters, sprite_offsets, strokes
            )
            uniform = hash_to_uniform(
                scene.seed, -episode.steps - 1, directions[batch_index, view_index]
            )
            noise = noise_table[int(uniform * NOISE_OFFSET_COUNT) :]
            frame = frames[env_index, view_index].reshape(-1)
            pixels = image.reshape(-1)
            for pixel in range(IMAGE_SIZE * IMAGE_SIZE):
                value = np.int32(gain * pixels[pixel] + noise_std * noise[pixel])
                frame[pixel] = min(max(value, np.int32(0)), np.int32(255))


@numba.njit(cache=True, error_model="numpy")
def _cast_wall_columns(
    grid: np.ndarray,
    view: View,
    parameters: tuple[float, float],
    rays: np.ndarray,
    depths: np.ndarray,
    walls: np.ndarray,
) -> None:
    """Fills `depths` [column], in metres, and `walls` [6, column].

    The rows of `walls` are the wall's top and bottom pixel, the top and bottom pixel of a
    horizontal band on the wall, the wall's shade and the band's shade.
    """
    row, column, forward_y, forward_x = view
    cell_size, smoke = parameters
    for x in range(IMAGE_SIZE):
        tangent = (x + 0.5 - IMAGE_SIZE / 2) / FOCAL_LENGTH
        ray_length = math.sqrt(1 + tangent * tangent)
        rightward = (forward_x - tangent * forward_y) / ray_length
        upward = -(forward_y + tangent * forward_x) / ray_length
        init_ray(
            rays[x],
            grid,
            column + 0.5,
            row + 0.5,
            rightward,
            upward,
            ray_length * MAX_DEPTH / cell_size,
        )
    cast_rays(grid, rays, OPAQUE_MASK, 0)
    for x in range(IMAGE_SIZE):
        tangent = (x + 0.5 - IMAGE_SIZE / 2) / FOCAL_LENGTH
        depth_cells = rays[x].hit_distance / math.sqrt(1 + tangent * tangent) + 1e-6
        hit_x = column + 0.5 + depth_cells * (forward_x - tangent * forward_y)
        hit_y = row + 0.5 + depth_cells * (forward_y + tangent * forward_x)
        x_edge_distance, y_edge_distance = abs(hit_x - round(hit_x)), abs(hit_y - round(hit_y))
        cell = int(hit_y) * grid.shape[2] + int(hit_x)
        is_inside = 1 <= hit_y < grid.shape[1] - 1 and 1 <= hit_x < grid.shape[2] - 1
        # A plain wall, with a skirting board.
        shade, band_shade, band_bottom, band_top = 0.62, 0.25, 0.0, 0.12
        if is_inside and rays[x].hit_kind == WALL:  # an obstacle, textured by its cell
            shade = 0.3 + 0.5 * hash_to_uniform(0, cell, 0)
            band_shade = 0.1 + hash_to_uniform(0, cell, 1)
            band_bottom = 0.2 + 1.3 * hash_to_uniform(0, cell, 2)
            band_top = band_bottom + 0.15 + 0.5 * hash_to_uniform(0, cell, 3)
            if max(x_edge_distance, y_edge_distance) < 0.05:
                shade = band_shade = 0.6 * shade
        depths[x] = depth = depth_cells * cell_size
        illumination = (1.0 if x_edge_distance < y_edge_distance else 0.8) / (
            1 + depth / LIGHT_FALLOFF
        )
        for edge_index, height in enumerate((CEILING_HEIGHT, 0.0, band_top, band_bottom)):
            walls[edge_index, x] = (
                HORIZON_ROW - 0.5 + FOCAL_LENGTH * (CAMERA_HEIGHT - height) / depth
            )
        walls[4, x] = _apply_smoke(shade * illumination, depth, smoke)
        walls[5, x] = _apply_smoke(band_shade * illumination, depth, smoke)


@numba.njit(cache=True, fastmath=True)
def _draw_walls(image: np.ndarray, background: Background, walls: np.ndarray, smoke: float) -> None:
    shades, row_depths = background
    for y in range(IMAGE_SIZE):
        pixel_y, transmittance = np.float32(y), np.float32(np.exp(-smoke * row_depths[y]))
        haze = np.float32(SMOKE_BRIGHTNESS * (1 - transmittance))
        for x in range(IMAGE_SIZE):
            # Every value is read first, so that the choices compile to vector instructions.
            shade = walls[4, x]
            band_shade = walls[5, x]
            background_shade = haze + transmittance * shades[y, x]
            wall_shade = band_shade if (walls[2, x] <= pixel_y) & (pixel_y < walls[3, x]) else shade
            image[y, x] = (
                wall_shade
                if (walls[0, x] <= pixel_y) & (pixel_y < walls[1, x])
                else background_shade
            )


@numba.njit(cache=True, error_model="numpy")
def _draw_sprites(
    image: np.ndarray,
    depths: np.ndarray,
    grid: np.ndarray,
    view: View,
    scene: Any,
    step: int,
    parameters: Parameters,
    sprite_offsets: np.ndarray,
    strokes: np.ndarray,
) -> None:
    """Draws the sprite of each cell in the field of view, from back to front."""
    camera_row, camera_column, forward_y, forward_x = view
    cell_size, _, object_probability = parameters
    for forward_cells in range(int(depths.max() / cell_size) + 1, 0, -1):
        for lateral_cells in range(-forward_cells - 1, forward_cells + 2):
            row = camera_row + forward_cells * forward_y + lateral_cells * forward_x
            column = camera_column + forward_cells * forward_x - lateral_cells * forward_y
            if not (0 <= row < grid.shape[1] and 0 <= column < grid.shape[2]):
                continue
            kind, cell = grid[0, row, column] & KIND_MASK, row * grid.shape[2] + column
            sprite_seed = np.int64(hash_to_uniform(scene.seed, cell, 0) * 2**53)
            variant, size = hash_to_uniform(sprite_seed, 0, 0), hash_to_uniform(sprite_seed, 0, 1)
            offset_x = 2 * hash_to_uniform(sprite_seed, 0, 2) - 1
            offset_y = 2 * hash_to_uniform(sprite_seed, 0, 3) - 1
            depth_offset = 0.0
            if row == scene.victim_row and column == scene.victim_column:
                sprite_index = int(variant * FIRST_OBJECT)
                size = 0.65 + 0.45 * size  # includes children
                offset_x, offset_y = 0.12 * offset_x, 0.12 * offset_y
            elif kind == DANGER or (row == scene.fire_row and column == scene.fire_column):
                sprite_index, size, offset_x, offset_y = FLAME, 0.7 + 0.5 * size, 0.0, 0.0
                sprite_seed += step  # flames flicker
                depth_offset = 0.0 if kind == DANGER else 0.52
            elif kind < EXIT and hash_to_uniform(sprite_seed, 0, 4) < object_probability:
                sprite_index = FIRST_OBJECT + int(variant * (FLAME - FIRST_OBJECT))
                size = 0.8 + 0.35 * size
                # Objects stand off the cell's centre, through which the robot passes.
                offset_x = math.copysign(0.2, offset_x) + 0.15 * offset_x
                offset_y = math.copysign(0.2, offset_y) + 0.15 * offset_y
            else:
                continue
            depth = cell_size * (
                forward_cells - depth_offset + offset_x * forward_x + offset_y * forward_y
            )
            lateral_offset = cell_size * (
                lateral_cells + offset_y * forward_x - offset_x * forward_y
            )
            sprite_strokes = strokes[
                sprite_offsets[sprite_index] : sprite_offsets[sprite_index + 1]
            ]
            placement = (depth, lateral_offset, size)
            _draw_sprite(
                image, depths, sprite_strokes, sprite_seed, placement, scene.smoke, sprite_index
            )


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _draw_sprite(
    image: np.ndarray,
    depths: np.ndarray,
    sprite_strokes: np.ndarray,
    sprite_seed: int,
    placement: tuple[float, float, float],
    smoke: float,
    sprite_index: int,
) -> None:
    depth, lateral_offset, size = placement
    pixels_per_meter = FOCAL_LENGTH / depth
    center_x = IMAGE_SIZE / 2 - 0.5 + lateral_offset * pixels_per_meter
    floor_y = HORIZON_ROW - 0.5 + CAMERA_HEIGHT * pixels_per_meter
    scale = size * pixels_per_meter
    if depths[max(int(center_x - scale), 0) : max(int(center_x + scale) + 1, 0)].size == 0:
        return
    mirror = 1 if hash_to_uniform(sprite_seed, 0, 5) < 0.5 else -1
    jitter = 0.25 if sprite_index == FLAME else 0.14 if sprite_index < FIRST_OBJECT else 0.04
    endpoints = np.empty((2, 2), np.float32)
    for stroke in sprite_strokes:
        for end in range(2):
            x, y = stroke[2 * end], stroke[2 * end + 1]
            # Jitter is keyed by the joint, so that connected strokes stay connected.
            joint_key = int(1000 * x) + 10_000 * int(1000 * y) + 5000
            endpoints[end, 0] = center_x + scale * (
                mirror * x + jitter * (hash_to_uniform(sprite_seed, joint_key, 0) - 0.5)
            )
            endpoints[end, 1] = floor_y - scale * (
                y + min(y, jitter) * (hash_to_uniform(sprite_seed, joint_key, 1) - 0.5)
            )
        if sprite_index == FLAME:  # emissive, so it is visible farther through smoke
            shade = _apply_smoke(1.6 - 0.3 * stroke[5], depth, smoke / 2)
        else:
            albedo = 0.05 + 0.9 * hash_to_uniform(sprite_seed, 1, int(stroke[5]))
            shade = _apply_smoke(albedo / (1 + depth / LIGHT_FALLOFF), depth, smoke)
        _draw_stroke(
            image, depths, endpoints, np.float32(stroke[4] * scale), np.float32(shade), depth
        )


@numba.njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _draw_stroke(
    image: np.ndarray,
    depths: np.ndarray,
    endpoints: np.ndarray,
    radius: np.float32,
    shade: np.float32,
    depth: float,
) -> None:
    x0, y0, x1, y1 = endpoints[0, 0], endpoints[0, 1], endpoints[1, 0], endpoints[1, 1]
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    delta_x, delta_y = x1 - x0, y1 - y0
    inverse_squared_length = one / max(delta_x * delta_x + delta_y * delta_y, np.float32(1e-6))
    top, bottom = int(min(y0, y1) - radius + half), int(max(y0, y1) + radius + half)
    left, right = int(min(x0, x1) - radius + half), int(max(x0, x1) + radius + half)
    for x in range(max(left, 0), min(right + 1, IMAGE_SIZE)):
        for y in range(max(top, 0), min(bottom + 1, IMAGE_SIZE) * (depth < depths[x])):
            offset_x, offset_y = np.float32(x) - x0, np.float32(y) - y0
            projection = min(
                max((offset_x * delta_x + offset_y * delta_y) * inverse_squared_length, zero), one
            )
            distance = np.sqrt(
                (offset_x - projection * delta_x) ** 2 + (offset_y - projection * delta_y) ** 2
            )
            coverage = min(max(radius - distance + half, zero), one) if radius else one
            image[y, x] += coverage * (shade - image[y, x])
