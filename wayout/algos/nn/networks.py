"""Networks in plain torch, written to minimize call overhead, which dominates at these sizes."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from wayout.common.errors import InputError

# The owner of an algorithm's networks: an env runner, a saved policy or the learner.
NetworkRole = Literal["runner", "policy", "learner"]


class MLP(nn.Module):
    """Dense ReLU layers. With `index_input`, an input is the index of a one-hot vector."""

    def __init__(
        self, sizes: Sequence[int], layer_norm: bool = False, index_input: bool = False
    ) -> None:
        super().__init__()
        self.layer_norm, self.index_input = layer_norm, index_input
        # A plain list, since attribute lookups on a module are slow.
        self._layers: list[tuple[Tensor, Tensor]] = []
        for index, (input_size, output_size) in enumerate(itertools.pairwise(sizes)):
            # A one-hot vector has one active input, so the bound ignores the fan-in.
            bound = 0.25 if index_input and index == 0 else 1 / math.sqrt(input_size)
            # Products with a narrow last layer are three times as fast with it transposed.
            shape = (
                (output_size, input_size) if index == len(sizes) - 2 else (input_size, output_size)
            )
            weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
            bias = nn.Parameter(torch.empty(output_size).uniform_(-bound, bound))
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self._layers.append((weight, bias))

    def forward(self, inputs: Tensor) -> Tensor:
        weight, bias = self._layers[0]
        if self.index_input:
            values = weight.index_select(0, inputs.view(-1)) + bias
        else:
            values = torch.addmm(bias, inputs, weight)
        for weight, bias in self._layers[1:-1]:
            values = torch.addmm(bias, self._activate(values), weight)
        return nn.functional.linear(self._activate(values), *self._layers[-1])

    def _activate(self, values: Tensor) -> Tensor:
        if self.layer_norm:
            values = torch.layer_norm(values, [int(values.shape[1])])  # ONNX needs a constant
        return values.relu_()


class Convolutions(nn.Module):
    """Unpadded ReLU convolutions, from [batch, pixels] to [batch, `size`]."""

    def __init__(
        self, shape: Sequence[int], layers: Sequence[Sequence[int]], max_byte: int = 255
    ) -> None:
        """`shape` is channels, height and width; a layer is channels, kernel and stride.

        `max_byte` is the upper bound of uint8 pixels.
        """
        super().__init__()
        self._shape, self._middle_byte = tuple(shape), (max_byte + 1) // 2
        self._layers: list[tuple[Tensor, Tensor, int]] = []
        for index, (channels, kernel, stride) in enumerate(layers):
            weight = nn.Parameter(torch.empty(channels, shape[0], kernel, kernel))
            bias = nn.Parameter(torch.zeros(channels))
            self.register_parameter(f"weight{index}", nn.init.kaiming_uniform_(weight))  # type: ignore[arg-type]
            self.register_parameter(f"bias{index}", bias)
            self._layers.append((weight, bias, stride))
            shape = (channels, *((side - kernel) // stride + 1 for side in shape[1:]))
        self.size = math.prod(shape)

    def forward(self, inputs: Tensor) -> Tensor:
        first_layer, *other_layers = self._layers
        if inputs.dtype == torch.uint8:  # folds the scaling to about [-1, 1] into the weights
            weight, bias, stride = first_layer
            first_layer = (weight / self._middle_byte, bias - weight.sum((1, 2, 3)), stride)
        values = inputs.reshape(-1, *self._shape).float()
        if is_grayscale := self._shape[0] == 1:  # channels-last layout is a third faster
            values = values.view(-1, *self._shape[1:], 1).permute(0, 3, 1, 2)
        for weight, bias, stride in (first_layer, *other_layers):
            values = nn.functional.conv2d(values, weight, bias, stride).relu_()
        return (values.permute(0, 2, 3, 1) if is_grayscale else values).flatten(1)


class PolicyNetwork(MLP):
    """The network that selects actions, which is the only one that a runner needs."""

    def select_actions(self, inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def act(self, inputs: np.ndarray) -> np.ndarray:
        """Returns greedy actions, in the encoding of `ActionCodec`."""
        with torch.inference_mode():
            return self.select_actions(torch.from_numpy(inputs)).numpy()


@contextmanager
def use_torch_threads(count: int = 1) -> Iterator[None]:
    """Fixes torch's thread count, on which results can depend, and flushes denormals."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(previous_count)


@contextmanager
def seed_torch(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seeds torch's generators for the CPU and a CUDA `device`, and restores them afterwards."""
    devices = [device] if device and device.type == "cuda" else []
    with torch.random.fork_rng(devices=devices):
        torch.default_generator.manual_seed(seed)
        if devices:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def get_named_tensors(network: nn.Module) -> dict[str, Tensor]:
    """Returns every parameter and buffer, once each. Unlike `state_dict`, it omits no buffer."""
    return dict(itertools.chain(network.named_parameters(), network.named_buffers()))


def get_weights(network: nn.Module) -> dict[str, np.ndarray]:
    """Returns a copy of every parameter and buffer."""
    tensors = get_named_tensors(network)
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def load_weights(network: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    """Copies `weights` in place. Raises `InputError` unless their names and shapes all match."""
    tensors = get_named_tensors(network)
    for name in sorted(tensors.keys() | weights.keys()):
        stored, expected = (
            list(group[name].shape) if name in group else "absent" for group in (weights, tensors)
        )
        if stored != expected:
            raise InputError(
                f"the stored weights do not fit the network: {name} is {stored} in them, and "
                f"{expected} in the network"
            )
    for name, tensor in tensors.items():
        tensor.detach().copy_(torch.tensor(weights[name]))


def copy_buffers(source: nn.Module, target: nn.Module) -> None:
    """Copies buffers, such as BatchNorm's running statistics, into a target network."""
    for source_buffer, target_buffer in zip(source.buffers(), target.buffers(), strict=True):
        target_buffer.copy_(source_buffer.detach())


def restore_networks(
    build: Callable[[], dict[str, nn.Module]], weights: Mapping[str, np.ndarray]
) -> nn.ModuleDict:
    """Builds frozen networks in eval mode. `weights` may also hold other networks' weights."""
    with seed_torch(0):
        networks = nn.ModuleDict(build()).requires_grad_(False).eval()
    tensors = get_named_tensors(networks)
    names = [name for name in weights if name in tensors or name.startswith("policy.")]
    load_weights(networks, {name: weights[name] for name in names})
    return networks


def flatten_parameters(parameters: Iterable[Tensor]) -> Tensor:
    """Moves the parameters into one tensor, of which they become views."""
    parameters = list(parameters)
    vector = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(vector, parameters)
    return vector
