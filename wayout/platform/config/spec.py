"""The typed spec of a run."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SerializeAsAny, field_validator, model_validator

from wayout.algos.core.settings import AlgorithmSettings
from wayout.algos.registry import ALGORITHMS
from wayout.common.config import (
    NonNegativeFloat,
    NonNegativeInt,
    Number,
    PositiveFloat,
    PositiveInt,
    Settings,
)
from wayout.common.errors import format_suggestion
from wayout.envs.core.config import TaskSettings
from wayout.envs.registry import TASKS, get_settings_class
from wayout.platform.config.metric_names import check_task_metric, validate_metric_name

MAX_EPISODES = 1_000_000

EpisodeCount = Annotated[PositiveInt, Field(le=MAX_EPISODES)]
MetricName = Annotated[str, AfterValidator(validate_metric_name)]
Label = Annotated[str, Field(min_length=1, max_length=200)]
Seed = Annotated[NonNegativeInt, Field(lt=2**32)]


class StopSettings(Settings):
    """Training ends when any limit is reached. `steps`, `episodes` or `seconds` is required."""

    steps: PositiveInt | None = None
    """The limit on env steps, summed over all envs and runners. Unit: env steps."""
    episodes: PositiveInt | None = None
    """The limit on completed training episodes. Unit: episodes."""
    seconds: PositiveFloat | None = None
    """The limit on training time, including validation and checkpoints. Unit: s."""
    quality: dict[MetricName, Number] | None = None
    """Thresholds by metric name, all of which one validation must meet. A spec's `quality`
    replaces its base's and is not merged; an override adds a threshold, or with null removes it.
    """

    @field_validator("quality", mode="before")
    @classmethod
    def _drop_null_thresholds(cls, thresholds: Any) -> Any:
        if not isinstance(thresholds, dict):
            return thresholds
        return {name: value for name, value in thresholds.items() if value is not None}

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if not (self.steps or self.episodes or self.seconds):
            raise ValueError("give steps, episodes or seconds, or the run might never end")
        for name, threshold in (self.quality or {}).items():
            if (name.endswith("_rate") or name == "spl") and not 0 <= threshold <= 1:
                raise ValueError(f"quality.{name} is a fraction from 0 to 1, got {threshold:g}")
        return self


class EvaluationSettings(Settings):
    every_steps: PositiveInt = 10_000
    """The interval between validations of the greedy policy. Unit: env steps."""
    episodes: EpisodeCount = 100
    """The number of fixed validation episodes. Unit: episodes."""
    keep: Literal["best", "last"] = "best"
    """Which validated policy is saved. Use `last` where policies differ by less than the noise of
    a validation."""
    final_episodes: EpisodeCount = 1000
    """The number of test episodes on which the saved policy is evaluated after training. They are
    disjoint from the validation episodes. Unit: episodes."""


class ResourceSettings(Settings):
    runners: Annotated[NonNegativeInt, Field(le=10_000)] | Literal["auto"] = "auto"
    """The number of remote env runners. With 0, the learner's process samples. `auto` is 1 if a
    second CPU is available, and 0 otherwise and in sweeps."""
    cpus_per_runner: PositiveFloat = 1.0
    """The CPUs that Ray reserves for each remote runner. Unit: CPUs."""
    gpus: Annotated[NonNegativeFloat, Field(le=1)] = 0.0
    """The fraction of a GPU that the learner uses. With 0, it trains on the CPU. Unit: GPUs."""

    @field_validator("runners", mode="before")
    @classmethod
    def _validate_runner_count(cls, value: Any) -> Any:
        if value != "auto" and not (type(value) is int and 0 <= value <= 10_000):
            raise ValueError(f"expected auto, or an integer from 0 to 10,000, got {value!r}")
        return value

    def get_runner_cpu_count(self) -> float:
        return 0 if self.runners == "auto" else self.runners * self.cpus_per_runner


class TrackingSettings(Settings):
    uri: str | None = None
    """The MLflow server or database. By default, MLFLOW_TRACKING_URI, or else an SQLite store
    under ./runs."""
    experiment: Label = "wayout"
    """The name of the MLflow experiment."""

    @field_validator("uri")
    @classmethod
    def _reject_password(cls, uri: str | None) -> str | None:
        if uri and urlsplit(uri).password:
            raise ValueError("a spec is stored and logged; put a password in the environment")
        return uri


class CheckpointSettings(Settings):
    every_seconds: NonNegativeFloat = 20.0
    """The interval between checkpoints. It is lengthened if saving would take more than 4% of the
    training time. Unit: s."""
    keep: PositiveInt = 2
    """The number of most recent checkpoints that are kept."""


class InitFromSettings(Settings):
    source: Annotated[str, Field(min_length=1)]
    """The run, sweep, policy directory or MLflow URI whose policy gives the initial weights."""
    weights: Path | None = None
    """Set in a stored spec: the run's copy of those weights, which is read instead of `source`."""
    sha256: str | None = None
    """Set in a stored spec: the checksum of `weights`."""


class Spec(Settings):
    name: Label = "run"
    """The run's name in MLflow and in its directory's name. By default, the spec file's name."""
    seed: Seed = 0
    """The random seed of the initial weights, the exploration and the training episodes."""
    task: SerializeAsAny[TaskSettings]
    """The task's settings. Its `name` selects the task."""
    algorithm: SerializeAsAny[AlgorithmSettings]
    """The algorithm's settings. Its `name` selects the algorithm."""
    stop: StopSettings
    """The limits that end training."""
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    """Validation during training, and the final evaluation."""
    resources: ResourceSettings = Field(default_factory=ResourceSettings)
    """The processes, CPUs and GPU that training uses."""
    tracking: TrackingSettings = Field(default_factory=TrackingSettings)
    """Where the run is logged in MLflow."""
    checkpoint: CheckpointSettings = Field(default_factory=CheckpointSettings)
    """How often the state that `wayout resume` needs is saved."""
    init_from: InitFromSettings | None = None
    """A run to fine-tune, as with `--init-from`: training starts from its policy's weights."""
    storage: str | None = None
    """The directory or S3 prefix in which the run's directory is created, unless `--out` names
    it. By default, ./runs."""

    @field_validator("task", mode="before")
    @classmethod
    def _parse_task(cls, values: Any) -> TaskSettings:
        name = _get_section_name(values)
        if name not in TASKS and "-v" not in name and difflib.get_close_matches(name, TASKS):
            raise ValueError(f"unknown task '{name}'; {format_suggestion(name, TASKS)}")
        return get_settings_class(name).model_validate(values)

    @field_validator("algorithm", mode="before")
    @classmethod
    def _parse_algorithm(cls, values: Any) -> AlgorithmSettings:
        name = _get_section_name(values)
        if name not in ALGORITHMS:
            raise ValueError(f"unknown algorithm '{name}'; {format_suggestion(name, ALGORITHMS)}")
        return ALGORITHMS[name].model_validate(values)

    @model_validator(mode="after")
    def _validate_quality_metrics(self) -> Self:
        for name in self.stop.quality or {}:
            check_task_metric(name, self.task, "stop.quality")
        return self

    def get_user_modules(self) -> set[str]:
        """Returns the modules of the `module:Name` classes in the task and the algorithm."""
        return self.task.get_user_modules() | self.algorithm.get_user_modules()

    def to_params(self) -> dict[str, Any]:
        """Returns `to_dict()` without the local path of the initial weights, for MLflow."""
        return self.model_dump(mode="json", exclude={"init_from": {"weights"}})

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def _get_section_name(values: Any) -> str:
    if not (isinstance(values, dict) and isinstance(values.get("name"), str)):
        raise ValueError("needs a name")
    return values["name"]
