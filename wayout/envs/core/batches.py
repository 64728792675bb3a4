"""Batches of observations: arrays with one row per env, or dicts and tuples of such arrays."""

from typing import Any

import numpy as np

type Observations = Any
type ResetResult = tuple[Observations, dict[str, Any]]
# The rewards and the two flags are arrays, which Gymnasium annotates with an unbound type variable.
type StepResult = tuple[Observations, Any, Any, Any, dict[str, Any]]


def select_observations(batch: Observations, env_indices: int | np.ndarray) -> Observations:
    if isinstance(batch, dict):
        return {key: select_observations(part, env_indices) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(select_observations(part, env_indices) for part in batch)
    return batch[env_indices]


def copy_observations(source: Observations, target: Observations, mask: np.ndarray) -> None:
    """Overwrites the rows of `target` that `mask` selects with those of `source`."""
    if isinstance(source, dict | tuple):
        for key in source if isinstance(source, dict) else range(len(source)):
            copy_observations(source[key], target[key], mask)
    else:
        target[mask] = source[mask]
