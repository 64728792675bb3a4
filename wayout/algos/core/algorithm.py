"""The interface between the trainer and an algorithm. Importing it loads neither Ray nor torch."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from wayout.algos.core.observation_fields import PREPROCESSING_VERSION

if TYPE_CHECKING:
    from wayout.algos.core.policy import SavedPolicy


class BuildOptions(NamedTuple):
    """The parameters of an algorithm that are not among its settings."""

    seed: int | None = None
    runner_count: int = 0
    """The number of remote env runners. With 0, the algorithm's own process samples."""
    cpus_per_runner: float = 1
    gpu_count: float = 0
    max_steps_per_iteration: int | None = None
    """An upper bound on the env steps between reports, for algorithms that can apply one."""
    preprocessing_version: int = PREPROCESSING_VERSION
    """The newest version to use. A restored state brings its own."""


class TrainableAlgorithm(Protocol):
    """What `AlgorithmSettings.build_algorithm` returns."""

    env_steps: int
    episodes: int
    should_pause: Callable[[], object]
    """Callback run after each round. Return True to end the iteration; weights are unaffected."""
    is_interrupted: Callable[[], bool]
    """Callback that returns True once the process has been asked to stop."""

    def train(self) -> dict[str, Any]:
        """Runs one iteration. The result has the iteration's means under `train`."""

    def export_policy(self) -> SavedPolicy:
        """Returns a copy of the current greedy policy."""

    def initialize_from(self, weights: Mapping[str, np.ndarray]) -> list[str]:
        """Copies each of a policy's `weights` whose name and shape match, also into targets.

        Returns:
            The names of the parameters that keep their initial values.
        """

    def get_training_state(self) -> dict[str, Any]:
        """Returns all training state as arrays and JSON values.

        The arrays may be views, which are valid until the next call of `train`.
        """

    def restore_training_state(self, state: dict[str, Any]) -> None: ...

    def stop(self) -> None: ...
