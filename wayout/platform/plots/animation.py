"""One episode as a GIF."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from wayout.common.atomic import atomic_replace
from wayout.envs.core import rendering
from wayout.envs.core.plot_context import EpisodeRunner, get_base_env

if TYPE_CHECKING:
    from wayout.algos.core.agent import Agent

MAX_FRAMES = 80
FRAME_MS, CAMERA_FRAME_MS, LAST_FRAME_MS = 100, 400, 1200
GRAYS = [(level,) * 3 for level in range(0, 256, 5)]
GIF_COLORS = [*rendering.PALETTE.tolist(), *rendering.MARKER_COLORS, *GRAYS]


def write_animation(
    runner: EpisodeRunner, agent: Agent, seed: int, pose_count: int, path: Path
) -> None:
    """Replays the episode with this `seed`, and writes at most `MAX_FRAMES` of its frames.

    Args:
        runner: Has one env.
        pose_count: The expected number of poses, which sets the frame stride. The replay of a
            stochastic agent may be shorter or longer.
    """
    envs = get_base_env(runner)
    stride, palette = -(-pose_count // MAX_FRAMES), Image.new("P", (1, 1))
    palette.putpalette(np.ravel(GIF_COLORS).tolist())
    poses: list[np.ndarray] = []
    frames: list[Image.Image] = []

    def render_frame() -> Image.Image:
        frame = Image.fromarray(rendering.render_frame(envs, 0, np.array(poses)))
        return frame.quantize(palette=palette, dither=Image.Dither.NONE)

    def record_pose(_: np.ndarray) -> None:
        nonlocal stride
        poses.append(envs.get_poses()[0])
        if (pose_count - len(poses)) % stride == 0:
            frames.append(render_frame())
            if len(frames) > MAX_FRAMES:
                del frames[1::2]
                stride *= 2

    runner.run_episodes(agent, np.array([seed]), record_pose, skip_cycles=True)
    if (pose_count - len(poses)) % stride:
        frames[MAX_FRAMES - 1 :] = [render_frame()]
    frame_ms = FRAME_MS if envs.get_camera_image(0) is None else CAMERA_FRAME_MS
    durations = [frame_ms] * (len(frames) - 1) + [LAST_FRAME_MS]
    with atomic_replace(path) as temporary_path:
        options = {"save_all": True, "duration": durations, "loop": 0, "optimize": False}
        frames[0].save(temporary_path, "GIF", append_images=frames[1:], **options)
