"""The settings that all tasks share, and those of a user's Gymnasium env."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from gymnasium import Space, spaces
from pydantic import BeforeValidator, Field, JsonValue

from wayout.common.config import PositiveInt, Settings
from wayout.common.errors import InputError
from wayout.common.imports import check_imports_allowed, get_module_name
from wayout.envs.core.factory import INFO_METRICS_KEY, WRAPPERS_KEY, make_vector_env
from wayout.envs.core.wrappers import WrapperSettings, WrapperStack

if TYPE_CHECKING:
    from wayout.envs.core.exit_config import ExitSettings
    from wayout.envs.maps.floor_plan import FloorPlan
    from wayout.envs.maps.reachability import Reachability

# A list setting with one element may be given as that element.
ACCEPT_SINGLE_VALUE = BeforeValidator(
    lambda value: [value] if isinstance(value, str | dict) else value
)
InfoKey = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)]


class TaskSettings(Settings):
    plot_functions: ClassVar[tuple[str, ...]] = ()
    """The functions that plot an evaluation of this task, each as `module:function`."""
    has_plans: ClassVar[bool] = False
    """Whether episodes are played on floor plans, which `read_maps` returns."""
    coordinate_keys: ClassVar[tuple[str, ...]] = ()
    """The settings whose values refer to positions or lengths on one particular map."""
    test_source_keys: ClassVar[tuple[str, ...]] = ()
    """The settings that each define the test episodes, if these differ from training's. The first
    one that is set takes effect."""
    test_file_keys: ClassVar[tuple[str, ...]] = ()
    """The `test_source_keys` that name a file which training never reads. At most one is set."""
    replaced_keys: ClassVar[tuple[str, ...]] = ()
    """The mappings that an override or a derived spec replaces, instead of merging with them."""
    has_variable_observation_size: ClassVar[bool] = False
    """Whether the size differs between splits, so that an agent adapts in `set_task_info`."""
    has_motion_metrics: ClassVar[bool] = False
    """Whether episodes report collisions, time, clearance and smoothness, instead of deaths."""

    name: str
    """A built-in task, a Gymnasium id, or `module:Id` for an id that a module registers."""
    wrappers: Annotated[list[WrapperSettings], ACCEPT_SINGLE_VALUE] = Field(default_factory=list)
    """Gymnasium vector wrappers that change the task's reward, observation or info, innermost
    first. Each is `module:Name`, or `{name: module:Name, arguments: {...}}`."""
    info_metrics: Annotated[list[InfoKey], ACCEPT_SINGLE_VALUE] = Field(default_factory=list)
    """Numeric keys of the step's info to log as `train/info/KEY` and `eval/info/KEY`: the mean,
    over the episodes that report the key, of its last value."""

    def get_user_modules(self) -> set[str]:
        """Returns the modules that building the task's wrappers imports."""
        modules = {get_module_name(wrapper.name) for wrapper in self.wrappers}
        # Gymnasium's own wrappers are installed wherever Wayout is, and need no permission.
        return modules - {"gymnasium.wrappers.vector"}

    def get_signature(self, observation_space: Space, action_space: Space) -> dict[str, Any]:
        """Describes the inputs and outputs of a policy with these spaces, as JSON values."""
        if not (stack := self._find_observation_wrappers()):
            return self._describe_spaces(observation_space, action_space)
        signature = self._describe_spaces(stack.recorder.single_observation_space, action_space)
        encoding = ", one-hot" if self.exports_one_hot(observation_space) else ""
        return signature | {
            "observation": f"{observation_space}{encoding}: the result of applying "
            "observation_wrappers, in order, to sensor_observation; they are not part of the model",
            "sensor_observation": signature["observation"],
            "observation_wrappers": [
                wrapper.model_dump()
                for wrapper in self.wrappers
                if wrapper.name in stack.observation_wrappers
            ],
        }

    def check_trained_wrappers(self, trained_task: TaskSettings, policy_name: object) -> None:
        """Raises InputError if this task lacks an observation wrapper of `trained_task`.

        The policy would misread the task's observations, even if their space is the same.
        """
        names = {wrapper.name for wrapper in self.wrappers}
        if all(wrapper.name in names for wrapper in trained_task.wrappers):
            return
        check_imports_allowed(trained_task.get_user_modules(), policy_name, self.get_user_modules())
        stack = trained_task._find_observation_wrappers()
        if stack and (missing := sorted(set(stack.observation_wrappers) - names)):
            raise InputError(
                f"{policy_name}: it was trained on observations from {', '.join(missing)}; "
                "add that to task.wrappers"
            )

    def _find_observation_wrappers(self) -> WrapperStack | None:
        """Returns the wrapped task, closed, if any of its wrappers changes the observation."""
        if not self.wrappers:
            return None
        with closing(make_vector_env(*self.get_env_arguments(), 1)) as stack:
            return stack if isinstance(stack, WrapperStack) and stack.observation_wrappers else None

    def _describe_spaces(self, observation_space: Space, action_space: Space) -> dict[str, Any]:
        """Describes the task's own observation and action, without wrappers."""
        return {"observation": str(observation_space), "action": str(action_space)}

    def exports_one_hot(self, observation_space: Space) -> bool:
        """Whether an exported policy takes its `Discrete` observation as a one-hot vector."""
        return False

    def get_example_observations(self, observation_space: Space) -> np.ndarray | None:
        """Returns a batch of one input of an exported policy; None if it is not a single array."""
        if self.exports_one_hot(observation_space):
            return np.eye(1, spaces.flatdim(observation_space), dtype=np.float32)
        if isinstance(observation_space, spaces.Box | spaces.Discrete):
            return np.zeros((1, *(observation_space.shape or ())), observation_space.dtype)
        return None

    def get_nan_rule(self, observation_space: Space) -> tuple[np.ndarray | None, str]:
        """Returns the task's replacement for NaN in each observation value, and its description."""
        return None, ""

    def read_maps(self) -> dict[str, FloorPlan]:
        """Returns the plans of all splits, by name."""
        return {}

    def has_map_directory(self) -> bool:
        return False

    def describe_fixed_observation_size(self) -> str:
        """With `has_variable_observation_size`, says how to train a policy of a fixed input."""
        raise NotImplementedError

    def get_test_file(self) -> Path | None:
        """Returns the value of the one of `test_file_keys` that is set."""
        return next(filter(None, (getattr(self, key) for key in self.test_file_keys)), None)

    def hash_test_file(self) -> str | None:
        """Returns the SHA-256 of the test file's content, if any. It raises if that is invalid."""
        return None

    def store_test_file(self, directory: Path) -> dict[str, str]:
        """Copies the test file, and those that it names. Returns the copy's name by setting."""
        return {}

    def adjust_test_seeds(self, seeds: np.ndarray) -> np.ndarray:
        """Returns the seeds that an evaluation plays in place of these random `seeds`.

        The result for a prefix of `seeds` must be a prefix of the result.
        """
        return seeds

    def compute_map_reachability(self) -> Reachability | None:
        """Returns which area of the task's plan can reach an exit; None if it has no exits."""
        return None

    def get_evaluation_batch_size(self, cell_count: int) -> int:
        """Returns the env count of an evaluation on plans of up to `cell_count` cells."""
        return 64

    def get_env_arguments(self) -> tuple[str, dict[str, Any]]:
        """Returns the Gymnasium id and the keyword arguments for `make_vector_env`."""
        env_id, arguments = self._get_unwrapped_arguments()
        if self.wrappers:
            arguments[WRAPPERS_KEY] = [wrapper.model_dump() for wrapper in self.wrappers]
        if self.info_metrics:
            arguments[INFO_METRICS_KEY] = list(self.info_metrics)
        return env_id, arguments

    def _get_unwrapped_arguments(self) -> tuple[str, dict[str, Any]]:
        raise NotImplementedError

    def get_route_settings(self, diagonal: bool) -> ExitSettings:
        """Returns these settings, or raises InputError if `wayout route` cannot set a goal."""
        raise InputError(f"its task, {self.name}, has no goal that can be named")

    @property
    def variant(self) -> str:
        """The task's name, qualified where a setting changes which agents can play it."""
        return self.name

    def for_split(self, split: str) -> Self:
        """Returns the task on the plans that are held out for `split`: validation or test."""
        return self


class GymnasiumSettings(TaskSettings):
    """Any registered Gymnasium id, or `module:Id`."""

    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for `gymnasium.make`."""
    max_steps: PositiveInt | None = None
    """The step count after which an episode is truncated. By default it is the id's own limit, or
    10,000 if it has none. Unit: steps."""

    def _get_unwrapped_arguments(self) -> tuple[str, dict[str, Any]]:
        limit = {"max_episode_steps": self.max_steps} if self.max_steps else {}
        return self.name, self.arguments | limit
