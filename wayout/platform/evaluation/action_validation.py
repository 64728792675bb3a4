"""Validation of the actions that a user's agent returns."""

import reprlib

import numpy as np
from gymnasium import Space, spaces

from wayout.common.errors import InputError

BOUND_TOLERANCE = 1e-6  # for rounding errors, relative to the action's magnitude, or to 1


def validate_action(action: object, space: Space, agent_name: str) -> np.ndarray:
    """Returns a copy of `action` with the dtype and shape of `space`, or raises `InputError`."""
    try:
        values = np.asarray(action)
    except ValueError, TypeError, RuntimeError:  # ragged, or a tensor that requires a gradient
        values = np.asarray(None)
    shape = space.shape or ()
    if values.size == 1 == np.prod(shape):
        values = values.reshape(shape)
    if values.dtype.kind not in "biuf":
        problem = "it is not a number or an array of numbers"
    elif values.shape != shape:
        problem = f"its shape is {values.shape}, not {shape}"
    elif not np.isfinite(values).all():
        problem = "it is not finite"
    elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        clipped = np.clip(values, space.low, space.high)
        if (abs(values - clipped) <= BOUND_TOLERANCE * np.maximum(abs(clipped), 1)).all():
            return clipped.astype(space.dtype)
        problem = "it is out of bounds; clip it"
    elif (converted := values.astype(space.dtype)) in space and (converted == values).all():
        return converted
    else:
        problem = "it is not an integer within the bounds"
    raise InputError(
        f"{agent_name}: the action {reprlib.repr(action)} is not in {space}: {problem}"
    )
