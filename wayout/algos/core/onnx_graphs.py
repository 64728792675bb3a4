"""Policies as torch modules from raw observations to actions, for tracing into ONNX."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor, nn

from wayout.algos.core.observation_fields import INFINITY_OFFSET, Field
from wayout.algos.core.preprocessing import ActionCodec, ArrayBackend, ObservationCodec
from wayout.algos.core.space_trees import KeyPath, format_key
from wayout.envs.core.config import TaskSettings

ACTION_OUTPUT = "action"
NON_FINITE_RULE = (
    "The action is always finite and within its bounds. An input of +inf (no return) is read as "
    "that element's upper bound, -inf (too close) as its lower bound, and NaN (invalid) as the "
    "value within its bounds that is nearest to 0, which for a range means too close. With no "
    f"finite bound on its side, an infinity is read as that value +/- {INFINITY_OFFSET:g}."
)


class OnnxGraph(NamedTuple):
    module: nn.Module
    inputs: dict[str, Tensor]
    """An example of each input by name, with the batch as its first axis."""
    outputs: list[str]
    metadata: dict[str, str]
    """Added to the file's metadata. `wayout export` also prints the key `note`."""


class OnboardExport(NamedTuple):
    """What a robot needs besides the package `wayout.envs.navigation.onboard`."""

    graph: OnnxGraph
    """From that package's features to velocities."""
    settings: dict[str, Any]
    """JSON values: robot, lidar, command_smoothing, goal_tolerance and command_delay."""


@runtime_checkable
class OnboardPolicy(Protocol):
    def get_onboard_export(self, task: TaskSettings) -> OnboardExport | None:
        """Returns what `wayout export --ros2` writes, or None if the policy drives no robot."""


class _TorchBackend(ArrayBackend):
    """Every float is float32. A graph cannot raise an error, so NaN is replaced too."""

    xp = torch

    def __init__(self, nan_values: np.ndarray | None) -> None:
        self._nan_values = nan_values

    def cast(self, values: Tensor, dtype: DTypeLike, copy: bool = True) -> Tensor:
        return values.to(self.convert_constant(np.zeros(1, dtype)).dtype)

    def convert_constant(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values.astype(np.float32) if values.dtype.kind == "f" else values)

    def permute_axes(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        return values.permute(*axes)

    def copy_sign(self, magnitudes: Tensor, signs: Tensor) -> Tensor:
        return signs.sign() * magnitudes  # ONNX has no copysign

    def get_replacements(self, field: Field, values: Tensor) -> np.ndarray:
        if self._nan_values is None:
            return field.replacements
        return np.array([self._nan_values, *field.replacements[1:]])


class GraphModule(nn.Module):
    """Exposes `function`, whose weights are those of `network`, to the ONNX exporter."""

    def __init__(self, network: nn.Module, function: Callable[..., object]) -> None:
        super().__init__()
        self.network, self.forward = network, function


def build_action_graph(
    network: nn.Module,
    select_actions: Callable[..., Tensor],
    observation_codec: ObservationCodec,
    action_codec: ActionCodec,
    task: TaskSettings,
) -> OnnxGraph:
    """Returns a graph with one input for each leaf of the observation that the policy reads.

    `select_actions` maps the blocks of `observation_codec` to the rows of `action_codec`.
    """
    space = observation_codec.space
    examples = {
        _get_input_name(field.path): np.zeros((1, *field.shape), field.space.dtype)
        for field in observation_codec.fields
    }
    if is_one_hot := task.exports_one_hot(space):
        examples = {"observation": np.eye(1, observation_codec.size, dtype=np.float32)}
    nan_values, nan_rule = task.get_nan_rule(space)
    backend = _TorchBackend(nan_values)

    def compute_actions(*leaves: Tensor) -> Tensor:
        if is_one_hot:  # the position of the 1 counts from 0, whatever the space's `start`
            blocks = [leaves[0].argmax(1, keepdim=True)]
        else:
            blocks = observation_codec.preprocess(leaves, backend)
        actions = select_actions(blocks[0] if len(blocks) == 1 else blocks)
        if actions.is_floating_point():  # finite inputs can still overflow inside the network
            actions = torch.where(actions.isnan(), torch.zeros_like(actions), actions)
        return action_codec.decode(actions, backend)

    return OnnxGraph(
        GraphModule(network, compute_actions),
        {name: torch.from_numpy(example) for name, example in examples.items()},
        [ACTION_OUTPUT],
        {"non_finite_inputs": NON_FINITE_RULE + nan_rule},
    )


def _get_input_name(path: KeyPath) -> str:
    """A Dict's key is the name, unless it is a number or the name of the output."""
    key = format_key(path)
    if key[:1].isidentifier() and key != ACTION_OUTPUT:
        return key
    return format_key(("observation", *path))
