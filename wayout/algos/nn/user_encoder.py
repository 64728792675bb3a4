"""`algorithm.encoder`: a user's torch module between the observations and the dense layers."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Space, Tuple
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from wayout.algos.core.preprocessing import ObservationCodec
from wayout.algos.core.space_trees import build_tree
from wayout.algos.nn.networks import flatten_parameters, get_weights, load_weights, seed_torch
from wayout.algos.nn.row_blocks import EncoderInput, RowSplitter
from wayout.common.errors import InputError
from wayout.common.imports import import_object

PROBE_BATCH_SIZE = 3
# Tensor methods whose result a trace would store as a constant.
VALUE_READS = {"item", "tolist", "numpy", "is_nonzero", "equal", "allclose"} | {
    f"__{name}__" for name in ("bool", "int", "float", "index", "array", "len", "iter")
}


class UserEncoder(nn.Module):
    """Builds `Name(observation_space)`, and calls it on observations in their own shapes.

    The module is in training mode only while gradients are recorded, so acting and TD targets use
    eval mode. `size` is the number of features that it returns per observation.
    """

    def __init__(self, import_path: str, codec: ObservationCodec) -> None:
        super().__init__()
        self._import_path, self._codec, self._splitter = import_path, codec, RowSplitter(codec)
        self._vector_fields = [field for field in codec.fields if not field.image_axes]
        module_class = import_object(import_path)
        if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
            raise InputError(f"{import_path} is not a subclass of torch.nn.Module")
        leaf_spaces = {field.path: copy.deepcopy(field.space) for field in codec.fields}
        space = build_tree(codec.space, leaf_spaces, Dict, Tuple)
        with _report_errors(f"{import_path}(observation_space)"):
            self.module = module_class(space)
        with torch.no_grad():  # this also initializes lazy layers
            self.size = self.probe(self._make_zero_rows()).shape[1]

    def forward(self, inputs: EncoderInput) -> Tensor:
        return self._call_module(self._restore_shapes(inputs)).reshape(-1, self.size)

    def probe(self, rows: Tensor) -> Tensor:
        """Like `forward`, but raises `InputError` if the module fails or returns no features."""
        mode = "training" if torch.is_grad_enabled() else "eval"
        call = f"{self._import_path} on a batch of {len(rows)} in {mode} mode"
        with _report_errors(call):
            features = self._call_module(self._restore_shapes(rows))
        if not isinstance(features, Tensor):
            raise InputError(f"{call} returned a {type(features).__name__}; expected a tensor")
        is_batch = features.ndim >= 2 and len(features) == len(rows) and features.numel()
        if not is_batch or features.dtype != torch.float32:
            raise InputError(
                f"{call} returned {features.dtype} of shape {list(features.shape)}; expected "
                f"torch.float32 of shape [{len(rows)}, features]"
            )
        return features.flatten(1)

    def check_traceable(self) -> None:
        """Raises `InputError` if an ONNX trace would freeze a value that depends on the input."""
        observations = self._restore_shapes(self._make_zero_rows())
        with torch.no_grad(), _ValueReadRecorder() as recorder:
            self._call_module(observations)
        if recorder.method_names:
            raise InputError(
                f"{self._import_path} calls Tensor.{recorder.method_names[0]} in eval mode, whose "
                "result ONNX would store as a constant; use torch.where in place of `if` on a "
                "tensor, and x.shape[0] in place of len(x)"
            )

    def _make_zero_rows(self) -> Tensor:
        return torch.tensor(np.tile(self._codec.make_zero_row(), (PROBE_BATCH_SIZE, 1)))

    def _call_module(self, observations: object) -> Any:
        if self.module.training != (is_training := self.training and torch.is_grad_enabled()):
            self.module.train(is_training)
        return self.module(observations)

    def _restore_shapes(self, inputs: EncoderInput) -> object:
        """Returns new contiguous float32 tensors, which the module may change in place."""
        codec = self._codec
        if codec.is_index:
            assert isinstance(inputs, Tensor)
            return (inputs == torch.arange(codec.size, device=inputs.device)).float()
        blocks, leaves = self._splitter.split(inputs), {}
        if fields := self._vector_fields:
            vectors = blocks[0].split([field.feature_count for field in fields], 1)
            for field, values in zip(fields, vectors, strict=True):
                is_one_hot = field.one_hot_table is not None
                leaves[field.path] = values if is_one_hot else values.reshape(-1, *field.shape)
        for image, values in zip(codec.images, blocks[bool(fields) :], strict=True):
            pixels = values.reshape(-1, *(image.shape[axis] for axis in image.image_axes))
            axes = (np.argsort(image.image_axes) + 1).tolist()
            leaves[image.path] = pixels.permute(0, *axes).float() / image.divisor
        copies = {
            path: leaf.clone(memory_format=torch.contiguous_format) for path, leaf in leaves.items()
        }
        return build_tree(codec.space, copies)


def check_encoder(import_path: str, codec: ObservationCodec, batch_size: int) -> None:
    """Raises `InputError` unless the module can be trained, stored, and loaded to act the same."""
    rows = torch.from_numpy(_sample_rows(codec, max(batch_size, PROBE_BATCH_SIZE)))
    with seed_torch(0):
        encoder, reloaded = (UserEncoder(import_path, codec) for _ in range(2))
        for name, parameter in encoder.module.named_parameters():
            if parameter.dtype != torch.float32:
                raise InputError(
                    f"{import_path}: the parameter {name} is {parameter.dtype}; expected "
                    "torch.float32"
                )
        with _report_errors(f"copying {import_path} for a target network"):
            flatten_parameters([torch.zeros(1), *copy.deepcopy(encoder).parameters()])
        with torch.enable_grad():
            features = encoder.probe(rows[:batch_size])
            with _report_errors(f"the backward pass of {import_path}"):
                if features.requires_grad:
                    features.sum().backward()
        with _report_errors(f"loading the weights of {import_path} into a new instance"):
            load_weights(reloaded, weights := get_weights(encoder))
        with torch.no_grad():
            outputs = [
                [network.probe(rows[:count]) for count in (PROBE_BATCH_SIZE, 1)]
                for network in (encoder, reloaded)
            ]
    for name, values in get_weights(encoder).items():
        if not np.array_equal(values, weights[name], equal_nan=True):
            raise InputError(
                f"{import_path} changes {name.removeprefix('module.')} in eval mode; update it "
                "only if self.training"
            )
    if not all(
        torch.allclose(expected, actual, atol=1e-6, equal_nan=True)
        for expected, actual in zip(*outputs, strict=True)
    ):
        raise InputError(
            f"{import_path}: two instances with the same parameters and buffers differ in eval "
            "mode, so a saved policy would act differently; keep tensors with register_buffer, and "
            "draw random numbers only if self.training"
        )


def _sample_rows(codec: ObservationCodec, count: int) -> np.ndarray:
    """Returns `count` encoded observations, of which the first few are distinct random samples."""
    samples = []
    for field in codec.fields:
        space: Space = copy.deepcopy(field.space)
        if isinstance(space, Box) and field.is_float:  # sampling overflows on the widest bounds
            _, low, high = field.replacements.reshape(3, *field.shape)
            space = Box(np.array(low), np.array(high))
        space.seed(0)
        samples.append(np.array([space.sample() for _ in range(PROBE_BATCH_SIZE)]))
    rows = codec.encode_leaves(samples)
    return np.resize(rows, (count, rows.shape[1]))


@contextmanager
def _report_errors(operation: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"{operation} raised {type(error).__name__}: {error}") from error


class _ValueReadRecorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.method_names: list[str] = []

    def __torch_function__(
        self, func: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if (name := getattr(func, "__name__", "")) in VALUE_READS:
            self.method_names.append(name)
        return func(*args, **kwargs or {})
