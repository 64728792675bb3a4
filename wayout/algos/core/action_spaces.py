"""Checks of whether an algorithm supports an action space."""

import math

import numpy as np
from gymnasium import Space, spaces

from wayout.common.errors import InputError

# A Q-network has one output for each combination of a MultiDiscrete or MultiBinary action.
MAX_JOINT_ACTIONS = 4096


def get_choice_counts(space: Space) -> list[int]:
    """Returns the number of values of each element of a discrete action; empty for other spaces."""
    match space:
        case spaces.Discrete():
            return [int(space.n)]
        case spaces.MultiDiscrete():
            return space.nvec.ravel().tolist()
        case spaces.MultiBinary():
            return [2] * math.prod(space.shape)
    return []


def is_bounded_box(space: Space) -> bool:
    return isinstance(space, spaces.Box) and space.is_bounded()


def check_action_space(
    algorithm_name: str, space: Space, is_supported: bool, requirement: str
) -> None:
    """Raises `InputError` unless `is_supported`; `requirement` describes the supported actions."""
    if not is_supported:
        raise InputError(f"{algorithm_name} needs {requirement}, and this task's are {space}")


def check_discrete_actions(
    algorithm_name: str, space: Space, requirement: str = "discrete actions"
) -> None:
    """Raises `InputError` unless a Q-network can have one output for each action of `space`."""
    counts = get_choice_counts(space)
    check_action_space(algorithm_name, space, bool(counts), requirement)
    if not isinstance(space, spaces.Discrete) and (count := math.prod(counts)) > MAX_JOINT_ACTIONS:
        raise InputError(
            f"{algorithm_name} needs {requirement}, and this task's are {space}, "
            f"with {count:,} combinations (the limit is {MAX_JOINT_ACTIONS:,})"
        )


def check_continuous_actions(algorithm_name: str, space: Space) -> None:
    """Raises `InputError` unless `space` is a bounded Box of floats."""
    is_supported = is_bounded_box(space) and np.issubdtype(space.dtype, np.floating)
    check_action_space(algorithm_name, space, is_supported, "bounded continuous actions")
