"""One navigation episode as a GIF, with a labelled panel for each agent that played it."""

import io
import math
from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wayout.common.atomic import write_atomically
from wayout.envs.core.rendering import CELL_COLORS, Color
from wayout.envs.maps.floor_plan import FREE, WALL
from wayout.envs.navigation import rendering
from wayout.envs.navigation.rendering import SceneRenderer, fit_view
from wayout.envs.navigation.replays import Replay, get_outcome

MAX_FRAMES, MAX_BYTES = 120, 1_000_000
# An episode plays in real time, or faster if a frame would otherwise last longer than the maximum.
MIN_FRAME_MS, MAX_FRAME_MS, LAST_FRAME_MS = 20, 100, 2500
# By panel count: the column count, and a panel's side in pixels.
LAYOUTS = {1: (1, 520), 2: (2, 420), 3: (3, 340), 4: (2, 400)}
MAX_PANELS = max(LAYOUTS)
GAP, HEADER_HEIGHT, FOOTER_HEIGHT = 12, 50, 46
TEXT, MUTED_TEXT, BORDER, TIMEOUT = (30, 34, 42), (105, 112, 124), (205, 208, 214), (190, 110, 0)
# By outcome: the label and its color.
OUTCOME_STYLES = {
    "success": ("reached the goal", rendering.GOAL),
    "collided": ("collided", rendering.COLLISION),
    "timeout": ("timed out", TIMEOUT),
}


class Panel(NamedTuple):
    title: str
    subtitle: str
    replay: Replay


def get_stride(step_count: float) -> int:
    """Returns the steps per frame of an episode with `step_count` steps."""
    return math.ceil(step_count / MAX_FRAMES)


def write_animation(panels: list[Panel], period: float, caption: str, path: Path) -> None:
    """Writes a GIF of less than `MAX_BYTES`. `period` is the duration of a step, in seconds."""
    steps = sorted({snapshot.step for panel in panels for snapshot in panel.replay.snapshots})
    steps = [*steps[: -1 : get_stride(len(steps) / 2)], steps[-1]]  # a replay may run longer
    composer = _FrameComposer(panels, period, caption)
    palette, dither = _build_palette(), Image.Dither.NONE
    frames = [composer.compose(step).quantize(palette=palette, dither=dither) for step in steps]
    frame_ms = min(max(1000 * period * (steps[1] - steps[0]), MIN_FRAME_MS), MAX_FRAME_MS)
    while len(content := _encode_gif(frames, frame_ms)) >= MAX_BYTES and len(frames) > 2:
        frames, frame_ms = [*frames[:-1:2], frames[-1]], 2 * frame_ms
    write_atomically(path, content)


def _build_palette() -> Image.Image:
    """Returns one palette for all frames, so that an unchanged pixel needs no bytes."""
    shapes = (*rendering.SHAPE_COLORS, CELL_COLORS[WALL], TEXT, MUTED_TEXT, TIMEOUT)
    # The blends are for antialiased edges.
    blends = np.linspace(shapes, [CELL_COLORS[FREE]] * len(shapes), 4, endpoint=False)
    colors = [*blends.reshape(-1, 3).round().astype(int).tolist(), *CELL_COLORS.values()]
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.ravel([*colors, rendering.GRID, rendering.WHITE]).tolist())
    return palette


def _encode_gif(frames: list[Image.Image], frame_ms: float) -> bytes:
    content, durations = io.BytesIO(), [round(frame_ms)] * (len(frames) - 1) + [LAST_FRAME_MS]
    frames[0].save(content, "GIF", append_images=frames[1:], duration=durations, loop=0)
    return content.getvalue()


class _FrameComposer:
    def __init__(self, panels: list[Panel], period: float, caption: str) -> None:
        self._panels, self._period = panels, period
        self._title_font, self._font = ImageFont.load_default(19), ImageFont.load_default(13)
        column_count, self._side = LAYOUTS[len(panels)]
        cell_width, cell_height = self._side + GAP, self._side + HEADER_HEIGHT
        self._corners = [
            (GAP + column * cell_width, HEADER_HEIGHT + row * cell_height)
            for row, column in (divmod(index, column_count) for index in range(len(panels)))
        ]
        scenery = panels[0].replay.scenery
        view = fit_view(scenery, [point for panel in panels for point in panel.replay.positions])
        self._renderer = SceneRenderer(scenery, view, self._side)
        size = GAP + column_count * cell_width, self._corners[-1][1] + self._side + FOOTER_HEIGHT
        self._template = Image.new("RGB", size, rendering.WHITE)
        draw = ImageDraw.Draw(self._template)
        for panel, (x, y) in zip(panels, self._corners, strict=True):
            draw.text((x, y - 24), self._shorten(panel.title), TEXT, self._title_font, "ls")
            draw.text((x, y - 7), panel.subtitle, MUTED_TEXT, self._font, "ls")
            draw.rectangle((x - 1, y - 1, x + self._side, y + self._side), outline=BORDER)
        self._draw_legend(draw, size[1] - FOOTER_HEIGHT + 14)
        draw.text((GAP, size[1] - 7), caption, MUTED_TEXT, self._font, "ls")

    def _shorten(self, title: str) -> str:
        """Keeps the end of a long title, since a run's path ends in its name."""
        while self._title_font.getlength(title) > self._side - 70:
            title = "..." + title[4:]
        return title

    def _draw_legend(self, draw: ImageDraw.ImageDraw, y: int) -> None:
        replay, x = self._panels[0].replay, float(GAP)
        entries: dict[str, Color] = {"robot": rendering.ROBOT}
        if any(len(snapshot.people) for snapshot in replay.snapshots):
            entries["people"] = rendering.PERSON
        if len(replay.scenery.boxes):
            entries["unmapped boxes"] = rendering.BOX
        entries |= {"lidar returns": rendering.SCAN, "global path and goal": rendering.PATH}
        for label, color in entries.items():
            draw.rectangle((x, y - 4, x + 9, y + 5), color)
            draw.text((x + 15, y), label, TEXT, self._font, "lm")
            x += self._font.getlength(label) + 30

    def compose(self, step: int) -> Image.Image:
        """Returns the frame at `step`. An episode that has ended stays at its last step."""
        frame = self._template.copy()
        draw = ImageDraw.Draw(frame)
        for (_, _, replay), (x, y) in zip(self._panels, self._corners, strict=True):
            index = bisect_right(replay.snapshots, step, key=lambda snapshot: snapshot.step) - 1
            snapshot = replay.snapshots[index]
            outcome = get_outcome(replay.record) if snapshot is replay.snapshots[-1] else None
            trail = replay.positions[: snapshot.step + 1]
            frame.paste(self._renderer.render(snapshot, trail, outcome == "collided"), (x, y))
            right, time = x + self._side, f"{snapshot.step * self._period:.1f} s"
            draw.text((right, y - 24), time, TEXT, self._title_font, "rs")
            if outcome:
                label, color = OUTCOME_STYLES[outcome]
                left = right - self._font.getlength(label) - 14
                draw.rectangle((left, y - 20, right, y - 1), color)
                draw.text((right - 7, y - 6), label, rendering.WHITE, self._font, "rs")
                draw.rectangle((x - 1, y - 1, right, y + self._side), None, color, 3)
        return frame
