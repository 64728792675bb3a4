"""The signal field, as the background of a route."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.image import AxesImage

from wayout.envs.core.plotting import draw_cells
from wayout.envs.source_seeking.env import SourceSeekingVectorEnv

SAMPLES_PER_SIDE = 120
DYNAMIC_RANGE = 300


def draw_signal_field(axes: Axes, envs: SourceSeekingVectorEnv, env_index: int) -> AxesImage:
    """Draws the noiseless signal of one env's episode, on a logarithmic color scale."""
    plan, maximum = envs.plan, envs.settings.signal_strength
    scale = max(SAMPLES_PER_SIDE // max(plan.cells.shape), 1)
    rows, columns = (np.indices((plan.height * scale, plan.width * scale)) + 0.5) / scale
    points = np.stack([columns, rows], axis=-1).reshape(1, -1, 2)
    signal = envs.get_ground_truth(np.array([env_index]), points).signal.reshape(rows.shape)
    is_free = envs.motion.is_free.repeat(scale, 0).repeat(scale, 1)
    minimum = maximum / DYNAMIC_RANGE
    values = np.where(is_free, np.maximum(signal, minimum), np.nan)
    norm, label = LogNorm(minimum, maximum), "signal, without noise"
    return draw_cells(axes, plan, values, cmap="YlOrBr", norm=norm, alpha=0.7, label=label)
