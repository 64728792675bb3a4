"""Short display names for trials, keys and values."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any


def shorten_keys(keys: Iterable[str]) -> dict[str, str]:
    """Maps each dotted key to its last component, or to itself if that is ambiguous."""
    suffixes = {key: key.rsplit(".", 1)[-1] for key in keys}
    counts = Counter(suffixes.values())
    return {key: suffix if counts[suffix] == 1 else key for key, suffix in suffixes.items()}


def format_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 0.9 else f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def format_trial_name(number: int, values: dict[str, Any]) -> str:
    keys = shorten_keys(values)
    return f"{number}: " + ", ".join(f"{keys[k]}={format_value(v)}" for k, v in values.items())
