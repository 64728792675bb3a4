"""An ONNX graph from observations to actions, as an agent."""

import operator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import Space, spaces

from wayout.algos.core.agent import Agent
from wayout.algos.core.space_trees import (
    KeyPath,
    format_key,
    format_observation_name,
    iterate_leaves,
)
from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.batches import Observations
from wayout.platform.evaluation.action_validation import validate_action

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, NodeArg

ACTION_OUTPUT = "action"
FLOAT_DTYPES = {"float": "float32", "double": "float64"}  # ONNX's other names are NumPy's


@dataclass(frozen=True)
class InputBinding:
    """The leaf of the observation that feeds one input of a graph."""

    name: str
    path: KeyPath
    dtype: np.dtype
    shape: tuple[int, ...]
    """The input's shape without its batch axis."""
    batch_shape: tuple[int, ...]
    """(-1,) for a dynamic batch axis, (1,) for a fixed one, and () for none."""
    one_hot_space: spaces.Discrete | None

    def get_values(self, observations: Observations, rows: slice) -> np.ndarray:
        values = reduce(operator.getitem, self.path, observations)[rows]
        if space := self.one_hot_space:
            values = values[:, None] - space.start == np.arange(int(space.n))
        return values.astype(self.dtype).reshape(self.batch_shape + self.shape)


class OnnxAgent(Agent):
    """Runs the file at `path` with ONNX Runtime.

    The graph has one input for an array observation, or inputs named after the keys of a `Dict`.
    Its action is the output named `action`, or else its first output.
    """

    inputs_description = "its observations"

    def __init__(self, path: str, observation_space: Space, action_space: Space) -> None:
        super().__init__(observation_space, action_space)
        self._path = path
        with prefix_errors(path):
            self._session = _create_session(Path(path))
            inputs, leaves = self._session.get_inputs(), dict(iterate_leaves(observation_space))
            # An export that holds only a part of its policy says so in its metadata.
            metadata = self._session.get_modelmeta()
            note = metadata.custom_metadata_map.get("note")
            if note and metadata.producer_name == "wayout":
                raise InputError(f"does not map observations to actions. {note}")
            if not inputs:
                raise InputError("the graph has no input")
            self._bindings = [_bind_input(node, leaves, len(inputs)) for node in inputs]
        output_names = [node.name for node in self._session.get_outputs()]
        self._output_name = ACTION_OUTPUT if ACTION_OUTPUT in output_names else output_names[0]
        self._is_batched = all(binding.batch_shape == (-1,) for binding in self._bindings)

    def act_batch(self, observations: Observations, env_indices: np.ndarray) -> np.ndarray:
        count = len(env_indices)
        if self._is_batched:
            actions = list(np.atleast_1d(self._run_graph(observations, slice(None))))
            if len(actions) != count:
                raise InputError(
                    f"{self._path}: the output '{self._output_name}' has {len(actions)} rows for "
                    f"a batch of {count} observations"
                )
        else:
            outputs = (self._run_graph(observations, slice(row, row + 1)) for row in range(count))
            rank = len(self.action_space.shape or ())
            actions = [item[0] if item.ndim > rank and len(item) == 1 else item for item in outputs]
        return np.array([validate_action(item, self.action_space, self._path) for item in actions])

    def _run_graph(self, observations: Observations, rows: slice) -> np.ndarray:
        feed = {binding.name: binding.get_values(observations, rows) for binding in self._bindings}
        try:
            return np.asarray(self._session.run([self._output_name], feed)[0])
        except Exception as error:  # ONNX Runtime's exceptions have no other common base
            raise InputError(f"{self._path}: failed on this task's observations: {error}") from None


def _create_session(path: Path) -> InferenceSession:
    if not path.expanduser().is_file():
        raise InputError("no such file")
    try:
        import onnxruntime
    except ImportError:
        raise InputError("an ONNX agent needs onnxruntime: pip install onnxruntime") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # as for torch policies, so that decision times compare
    options.log_severity_level = 4  # errors are raised, and need not be logged too
    try:
        return onnxruntime.InferenceSession(path.expanduser(), options, ["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"ONNX Runtime cannot load it: {error}") from None


def _bind_input(node: NodeArg, leaves: dict[KeyPath, Space], input_count: int) -> InputBinding:
    """Matches a graph's input with one of `leaves`, or raises `InputError`."""
    path = _find_leaf(node.name, list(leaves), input_count)
    space, type_name = leaves[path], node.type.removeprefix("tensor(").removesuffix(")")
    mismatch = InputError(
        f"the input '{node.name}' is a {node.type} of the shape {node.shape}, which does not fit "
        f"this task's {format_observation_name(path)}: {space.dtype} of the shape {space.shape}"
        + (f", in {space}" if isinstance(space, spaces.Discrete) else "")
    )
    type_name = FLOAT_DTYPES.get(type_name, type_name)
    if space.shape is None or space.dtype is None or type_name not in np.sctypeDict:
        raise mismatch
    if not np.can_cast(space.dtype, dtype := np.dtype(type_name), "same_kind"):
        raise mismatch
    # A symbolic or unknown dimension accepts any size.
    sizes = tuple(size if isinstance(size, int) else -1 for size in node.shape)
    layouts: list[tuple[tuple[int, ...], spaces.Discrete | None]] = [(space.shape, None)]
    if isinstance(space, spaces.Discrete):
        layouts += [((int(space.n),), space), ((1,), None)]
    for shape, one_hot_space in layouts:
        batch_shape = sizes[: len(sizes) - len(shape)]
        if (
            len(sizes) >= len(shape)
            and batch_shape in ((), (1,), (-1,))
            and all(a in (b, -1) for a, b in zip(sizes[len(batch_shape) :], shape, strict=True))
        ):
            return InputBinding(node.name, path, dtype, shape, batch_shape, one_hot_space)
    raise mismatch


def _find_leaf(input_name: str, paths: list[KeyPath], input_count: int) -> KeyPath:
    if len(paths) == input_count == 1:
        return paths[0]
    for path in paths:
        if path and input_name == format_key(("observation", *path)):
            return path
    for path in paths:
        if input_name == format_key(path):
            return path
    if paths == [()]:
        raise InputError(f"the graph has {input_count} inputs, and the observation is one array")
    keys = ", ".join(map(format_key, paths))
    raise InputError(f"the input '{input_name}' is not a key of this task's observation: {keys}")
