"""Settings that the algorithms share. No torch is imported, so input errors are fast."""

import pkgutil
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from gymnasium import Space
from pydantic import BeforeValidator, Field

from wayout.algos.core.algorithm import BuildOptions, TrainableAlgorithm
from wayout.algos.core.observation_fields import PreprocessingSettings
from wayout.algos.core.preprocessing import ObservationCodec
from wayout.common.config import NonNegativeInt, PositiveFloat, PositiveInt, Settings, UnitInterval

if TYPE_CHECKING:
    from wayout.algos.wrappers.base import ObservationActionWrapper
    from wayout.envs.core.task_info import TaskInfo

Layers = Annotated[list[Annotated[PositiveInt, Field(le=8192)]], Field(min_length=1, max_length=16)]
ConvSize = Annotated[PositiveInt, Field(le=1024)]
# Each layer is channels, kernel and stride.
ConvLayers = Annotated[list[tuple[ConvSize, ConvSize, ConvSize]], Field(max_length=16)]
# Keys of a Dict or indices of a Tuple, with dots between nested ones. A single key needs no list.
ObservationKeys = Annotated[
    list[str], BeforeValidator(lambda keys: [keys] if isinstance(keys, str | int) else keys)
]


class AlgorithmSettings(Settings):
    config_name: ClassVar[str]
    """Its config class, as `module:Class`. `wayout.algos` exports those named `...Config`."""
    policy_name: ClassVar[str]
    """The class of its saved policy, as `module:Class`."""
    mutable_keys: ClassVar[frozenset[str]]
    """The settings that may change in mid-run, as population-based training does."""
    is_general_purpose: ClassVar[bool] = False
    """Whether it trains on any env with supported spaces, so that errors may suggest it."""
    needs_ray: ClassVar[bool] = False
    """Whether it needs a running Ray even without remote runners or a GPU."""
    stores_pickles: ClassVar[bool] = False
    """Whether its checkpoints contain pickles, which run code when they are loaded."""
    supports_missions: ClassVar[bool] = False
    """Whether its policy has `start_mission`, which `wayout rescue` calls."""

    name: str
    """The algorithm's name in the registry."""

    def get_user_modules(self) -> set[str]:
        """Returns the modules of the `module:Name` classes that the algorithm imports."""
        return set()

    def get_preprocessing(self) -> PreprocessingSettings:
        """Returns those of the preprocessing settings that this class declares."""
        names = type(self).model_fields.keys() & PreprocessingSettings._fields
        return PreprocessingSettings(**self.model_dump(include=names))

    def build_algorithm(
        self, env_id: str, env_arguments: dict[str, Any], options: BuildOptions
    ) -> TrainableAlgorithm:
        """Builds the algorithm for the Gymnasium env `env_id`. This imports Ray and torch."""
        config_class = pkgutil.resolve_name(self.config_name)
        return config_class.build_from_settings(self, env_id, env_arguments, options)

    def check_actions(self, space: Space) -> None:
        """Raises `InputError` if the action space is not supported."""
        raise NotImplementedError

    def check_observations(self, space: Space) -> None:
        """Raises `InputError` if the observation space is not supported."""
        ObservationCodec(space, self)

    def check_task(self, task_info: TaskInfo) -> None:
        """Raises `InputError` if the task does not meet a requirement other than its spaces."""

    def build_task_model(self, task_info: TaskInfo) -> object:
        """Returns the task model: what the policy knows of the task in advance."""
        return None

    def make_wrapper(self, space: Space, task_model: object) -> ObservationActionWrapper | None:
        """Returns the wrapper between a task with observations of `space` and the networks."""
        return None

    def get_learner_cpu_count(self) -> int:
        return 1

    def get_steps_per_report(self) -> int:
        """Returns the number of env steps that take about a second to train on."""
        raise NotImplementedError

    def estimate_memory_bytes(self, task_info: TaskInfo) -> int:
        """Returns a lower bound on the memory that training needs."""
        return 0


class BaseAlgorithmSettings(AlgorithmSettings):
    envs_per_runner: Annotated[PositiveInt, Field(le=65_536)] = 1
    """The number of envs that each runner steps as one batch."""
    rollout_steps: Annotated[PositiveInt, Field(le=65_536)] = 32
    """The steps that each env takes between two rounds of updates. Unit: steps."""
    learning_starts: NonNegativeInt = 1000
    """Actions are random, and no update is made, until this many env steps. Unit: steps."""
    replay_size: PositiveInt = 100_000
    """The capacity of the replay buffer, in samples."""

    hidden: Layers = Field(default_factory=lambda: [128, 128])
    """The width of each hidden dense layer."""
    threads: Annotated[PositiveInt, Field(le=256)] = 1
    """The learner's torch threads. More than one helps from a batch size of about 256, and only if
    each has its own core."""
    gamma: UnitInterval = 0.99
    """The discount factor."""
    reward_scale: PositiveFloat = 1.0
    """Multiplies the rewards that the learner trains on. Reported returns are not scaled."""
    lr_final_share: UnitInterval = 1.0
    """The fraction of its initial value to which each learning rate decays linearly."""
    lr_decay_steps: PositiveInt = 1_000_000
    """The env steps over which the learning rates decay to `lr_final_share`. Unit: steps."""

    def get_learner_cpu_count(self) -> int:
        return self.threads
