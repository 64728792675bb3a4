"""JSON that any parser accepts, for results that users' programs read."""

import json
import math

import numpy as np


def format_json(content: object, indent: int | None = None) -> str:
    """Returns strict JSON, in which NaN and the infinities are null. Accepts NumPy values."""
    return json.dumps(_convert_to_json_value(content), allow_nan=False, indent=indent)


def _convert_to_json_value(value: object) -> object:
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        return _convert_to_json_value(value.tolist())
    if isinstance(value, dict):
        return {
            _convert_to_json_value(key): _convert_to_json_value(item) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_convert_to_json_value(item) for item in value]
    return value
