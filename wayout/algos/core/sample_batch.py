from typing import NamedTuple

import numpy as np


class SampleBatch(NamedTuple):
    """One runner's transitions of one training step. Arrays are encoded, and [time, env, ...]."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    """Including any shaping reward."""
    next_observations: np.ndarray
    """At an episode's end, its last observation rather than the next episode's first."""
    first: np.ndarray
    """Whether the transition is the first of its episode."""
    terminated: np.ndarray
    episodes: list[dict[str, float]]
    """The unshaped return, length and outcome of each episode that ended."""

    @property
    def steps(self) -> int:
        return self.rewards.size
