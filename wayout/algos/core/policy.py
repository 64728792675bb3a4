"""The base class of trained policies, which need no Ray."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import Space

from wayout.algos.core.agent import Agent
from wayout.algos.core.settings import AlgorithmSettings
from wayout.algos.core.space_trees import deserialize_space, serialize_space
from wayout.common.errors import InputError
from wayout.envs.core.config import TaskSettings
from wayout.envs.maps.floor_plan import FloorPlan

if TYPE_CHECKING:
    from wayout.algos.core.onnx_graphs import OnnxGraph


def serialize_plan(plan: FloorPlan) -> dict[str, Any]:
    return {key: getattr(plan, key) for key in ("cells", "cell_size", "origin")}


def deserialize_plan(state: dict[str, Any]) -> FloorPlan:
    origin = state["origin"]
    return FloorPlan(state["cells"], state["cell_size"], origin and tuple(origin))


class SavedPolicy[SettingsT: AlgorithmSettings](Agent):
    """An agent whose state consists of arrays and JSON values."""

    inputs_description = "its observations"

    def __init__(self, settings: SettingsT, observation_space: Space, action_space: Space) -> None:
        super().__init__(observation_space, action_space)
        self.settings = settings
        self.ignored_keys = settings.get_preprocessing().ignore_observations

    def get_weights(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def get_onnx_graph(self, task: TaskSettings) -> OnnxGraph:
        """Returns what `wayout export` traces, or raises `InputError` with the reason for none."""
        raise InputError("only Wayout's own algorithms can be exported")

    def get_state(self) -> dict[str, Any]:
        return {
            "algorithm": self.settings.model_dump(mode="json"),
            "observation_space": serialize_space(self.observation_space),
            "action_space": serialize_space(self.action_space),
            "weights": self.get_weights(),
        }

    @classmethod
    def from_state(cls, settings: SettingsT, state: dict[str, Any], *arguments: Any) -> Self:
        """Calls the constructor with `settings`, both spaces, the weights and `arguments`."""
        spaces = (deserialize_space(state[key]) for key in ("observation_space", "action_space"))
        return cls(settings, *spaces, state["weights"], *arguments)  # type: ignore[call-arg]
