"""A run's progress toward its limits. `counters` has the keys `steps`, `episodes` and `seconds`."""

from wayout.platform.config.spec import StopSettings

MIN_GRACE_SECONDS = 5.0
GRACE_FRACTION = 0.1


def get_limit_fractions(stop: StopSettings, counters: dict[str, float]) -> dict[str, float]:
    limits = {name: getattr(stop, name) for name in counters}
    return {name: counters[name] / limit for name, limit in limits.items() if limit}


def get_reached_limits(stop: StopSettings, counters: dict[str, float]) -> list[str]:
    return [name for name, fraction in get_limit_fractions(stop, counters).items() if fraction >= 1]


def get_grace_seconds(limit_seconds: float) -> float:
    """Returns the time that the last validation and the final evaluation may each take."""
    return max(MIN_GRACE_SECONDS, GRACE_FRACTION * limit_seconds)


def get_evaluation_budget(limit_seconds: float | None, used_seconds: float) -> float | None:
    """Returns the time budget of an evaluation that starts at `used_seconds`, in seconds."""
    if limit_seconds is None:
        return None
    return max(limit_seconds - used_seconds, 0.0) + get_grace_seconds(limit_seconds)
