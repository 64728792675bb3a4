"""Random numbers for kernels: SplitMix64, whose whole state is one array element per stream."""

import math

import numba
import numpy as np

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@numba.njit(cache=True, inline="always")
def sample_uniform(rng_states: np.ndarray, index: int) -> float:
    """Advances `rng_states[index]`, and returns a uniform sample from [0, 1)."""
    rng_states[index] += GOLDEN_GAMMA
    return _mix_to_uniform(rng_states[index])


@numba.njit(cache=True)
def hash_to_uniform(seed: int, key: int, channel: int) -> float:
    """Returns a uniform hash in [0, 1). Each `key` has 16 independent values of `channel`."""
    return _mix_to_uniform(np.uint64(seed) + GOLDEN_GAMMA * np.uint64(16 * key + channel))


@numba.njit(cache=True, inline="always")
def _mix_to_uniform(bits: np.uint64) -> float:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@numba.njit(cache=True)
def sample_normal_pair(rng_states: np.ndarray, index: int) -> tuple[float, float]:
    """Returns two independent standard normal samples, by the Box-Muller transform."""
    radius = math.sqrt(-2 * math.log(1 - sample_uniform(rng_states, index)))
    angle = 2 * math.pi * sample_uniform(rng_states, index)
    return radius * math.cos(angle), radius * math.sin(angle)
