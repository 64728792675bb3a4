"""The `sweep` section of a spec."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from wayout.common.config import Number, PositiveFloat, PositiveInt, Settings
from wayout.platform.config.spec import MetricName

MAX_TRIALS = 10_000
DEFAULT_TRIALS = 16
DIMENSION_FORMS = "{grid: [...]}, {choice: [...]}, or {uniform, loguniform or integer: [LOW, HIGH]}"

type Point = dict[str, Any]
"""A coordinate per searched key: the value itself in a range, and its index in a list of values."""


class Dimension(Settings):
    """The values of one searched key. Exactly one field is set."""

    grid: list[JsonValue] | None = None
    """Values that are each tried. With `search: optuna`, they are sampled like `choice`."""
    choice: list[JsonValue] | None = None
    """Values to sample from. With `search: grid`, each is tried."""
    uniform: tuple[Number, Number] | None = None
    """The range [LOW, HIGH], sampled uniformly."""
    loguniform: tuple[PositiveFloat, PositiveFloat] | None = None
    """The positive range [LOW, HIGH], sampled uniformly on a logarithmic scale."""
    integer: tuple[int, int] | None = None
    """The integers from LOW to HIGH, both included."""

    @model_validator(mode="before")
    @classmethod
    def _check_single_form(cls, values: Any) -> Any:
        if not isinstance(values, dict) or sum(value is not None for value in values.values()) != 1:
            raise ValueError(f"expected one of {DIMENSION_FORMS}")
        return values

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if self.listed_values == []:
            raise ValueError("the list of values is empty")
        if self.listed_values is None and self.bounds[0] >= self.bounds[1]:
            low, high = self.bounds
            raise ValueError(f"the range from {low:g} to {high:g} is empty; LOW must be below HIGH")
        return self

    @property
    def listed_values(self) -> list[JsonValue] | None:
        return self.choice if self.grid is None else self.grid

    @property
    def bounds(self) -> tuple[Any, Any]:
        """The minimum and maximum coordinate."""
        return (
            self.uniform
            or self.loguniform
            or self.integer
            or (0, len(self.listed_values or ()) - 1)
        )

    def get_value(self, coordinate: Any) -> Any:
        return coordinate if self.listed_values is None else self.listed_values[coordinate]

    def get_boundary_samples(self) -> list[Any]:
        """Returns the coordinates to validate: each listed value, or the ends of a range.

        A float range also has a non-integer interior sample, which an integer setting rejects.
        """
        low, high = self.bounds
        if self.listed_values:
            return list(range(len(self.listed_values)))
        return [low, high] if self.integer else [low, high, low + (high - low) / math.pi]


class AshaSettings(Settings):
    """Asynchronous successive halving (ASHA)."""

    grace_steps: PositiveInt | None = None
    """The first rung, before which no trial is stopped. The default is twice
    `evaluation.every_steps`. Unit: env steps."""
    reduction: Annotated[Number, Field(ge=1.1, le=100)] = 3.0
    """The reduction factor: about one trial in this many continues past each rung, and each rung
    is at this multiple of the previous one's steps."""


class PbtSettings(Settings):
    """Population-based training (PBT)."""

    every_steps: PositiveInt | None = None
    """The perturbation interval, at which a low-ranked trial copies the state of a high-ranked one.
    The default is `evaluation.every_steps`. Unit: env steps."""


class SweepSettings(Settings):
    """The search space, search algorithm, scheduler and limits of a sweep."""

    space: Annotated[dict[str, Dimension], Field(min_length=1, max_length=50)]
    """The values to search, by dotted spec key such as `algorithm.lr`."""
    search: Literal["random", "grid", "optuna"] | None = None
    """The search algorithm. The default is `grid` if every key is a `grid`, and else `random`."""
    scheduler: Literal["none", "asha", "pbt"] = "none"
    """`asha` stops low-ranked trials early, and `pbt` is population-based training."""
    metric: MetricName = "score"
    """The validation metric that ranks trials, or `info/KEY` for a key of `task.info_metrics`."""
    seeds: Annotated[PositiveInt, Field(le=100)] = 1
    """The number of policies per trial, with seeds from `seed` upward. The trial's metric is
    computed over the episodes of all of them."""
    trials: Annotated[PositiveInt, Field(le=MAX_TRIALS)] | None = None
    """The total number of trials. The default is the whole grid for a grid search, and otherwise
    16, rounded up to a multiple of the number of `grid` combinations in a random search."""
    concurrency: PositiveInt | None = None
    """The maximum number of trials that run at once. The default is as many as resources allow."""
    seconds: PositiveFloat | None = None
    """The time limit of the whole sweep, summed over resumes. Unit: s."""
    asha: AshaSettings = Field(default_factory=AshaSettings)
    """The settings of `scheduler: asha`."""
    pbt: PbtSettings = Field(default_factory=PbtSettings)
    """The settings of `scheduler: pbt`."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.search is None:
            self.search = (
                "grid" if all(dimension.grid for dimension in self.space.values()) else "random"
            )
        for key, dimension in self.space.items():
            if key.split(".")[0] in ("name", "storage", "tracking", "sweep", "init_from"):
                raise ValueError(f"space.{key}: cannot be searched, since all trials share it")
            if self.search == "grid" and (dimension.uniform or dimension.loguniform):
                raise ValueError(f"space.{key}: a grid search needs listed values, not a range")
        if self.trials is None and self.get_grid_size() > MAX_TRIALS:
            raise ValueError(
                f"a grid of {self.get_grid_size():,} trials exceeds the limit of {MAX_TRIALS:,}"
            )
        if self.scheduler == "pbt" and self.search == "optuna":
            raise ValueError(
                "scheduler: pbt mutates the settings itself; use search: random or grid"
            )
        if self.scheduler == "pbt" and self.concurrency:
            raise ValueError("scheduler: pbt time-slices all of its trials; remove concurrency")
        return self

    def is_enumerated(self, dimension: Dimension) -> bool:
        """Whether the search tries every value of `dimension` instead of sampling it."""
        return self.search == "grid" or (self.search == "random" and dimension.grid is not None)

    def get_grid_size(self) -> int:
        enumerated = filter(self.is_enumerated, self.space.values())
        return math.prod(dimension.bounds[1] - dimension.bounds[0] + 1 for dimension in enumerated)

    def get_trial_count(self) -> int:
        grid_size = self.get_grid_size()
        if self.search == "grid":
            return min(grid_size, self.trials or grid_size)
        return self.trials or math.ceil(DEFAULT_TRIALS / grid_size) * grid_size

    def get_values(self, point: Point) -> dict[str, Any]:
        """Returns the spec value of each searched key at `point`."""
        return {key: dimension.get_value(point[key]) for key, dimension in self.space.items()}
