"""Traces a torch function once, and then runs only the recorded kernels.

On small networks, Python and autograd's overhead cost as much as the arithmetic. Autograd still
derives every gradient: its kernels are traced with the rest, and TorchScript executes the trace.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

type Outputs = dict[str, Tensor]


class TracedFunction:
    """A function that is traced once for each tuple of positional arguments.

    Args:
        function: Takes those arguments, and then `inputs` as tensors, whose shapes must not
            change. Only the arguments may affect its control flow. All other changing state must
            be in tensors that are modified in place.
        device: The device of the input tensors.
        is_eager: Runs the Python code in every call, as a user's module needs.
    """

    def __init__(
        self,
        function: Callable[..., Outputs],
        device: torch.device | str = "cpu",
        is_eager: bool = False,
    ) -> None:
        self._is_eager = is_eager
        self._function, self._device = function, device
        self._recordings: dict[tuple, tuple[Any, list[Tensor], list[Tensor], list[str]]] = {}

    def __call__(self, *arguments: Hashable, inputs: Sequence[np.ndarray] = ()) -> Outputs:
        if arguments not in self._recordings:
            input_tensors = [torch.tensor(array, device=self._device) for array in inputs]
            if self._is_eager:
                outputs = self._function(*arguments, *input_tensors)
            else:
                with _Recorder() as recorder:
                    outputs = self._function(*arguments, *input_tensors)
                graph, tensors = recorder.compile(outputs)
                self._recordings[arguments] = graph, tensors, input_tensors, list(outputs)
            return {name: value.detach() for name, value in outputs.items()}
        graph, tensors, input_tensors, names = self._recordings[arguments]
        for input_tensor, array in zip(input_tensors, inputs, strict=True):
            input_tensor.copy_(torch.from_numpy(array))
        # TorchScript's optimization passes would cost more than they save.
        was_optimizing = torch._C._get_graph_executor_optimize(False)
        try:
            with torch._C._AutoDispatchBelowADInplaceOrView():  # the trace has the gradients
                return dict(zip(names, graph(tensors)[0], strict=True))
        finally:
            torch._C._set_graph_executor_optimize(was_optimizing)


class _Recorder(TorchDispatchMode):
    """Records each dispatched operator as a line of TorchScript."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise it imports torch's compiler, which takes a second

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[str] = []
        self._mutated_names: list[str] = []
        # Keyed by `id`. Holding the tensor prevents the reuse of its id.
        self._intermediates: dict[int, tuple[str, Tensor]] = {}
        self._external_tensors: dict[int, Tensor] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        if op.is_view and id(args[0]) not in self._intermediates:
            return result  # a view of an external tensor is also external
        if op is torch.ops.aten.detach.default:
            self._intermediates[id(result)] = self._format_value(args[0]), result
            return result
        operands = [self._format_value(value) for value in args]
        if result is None:  # it mutates a list, which must be returned to keep the call alive
            self._mutated_names.append(f"mutated{len(self._lines)}")
            self._lines.append(f"{self._mutated_names[-1]} = {operands[0]}")
            operands[0] = self._mutated_names[-1]
        operands += [f"{key}={self._format_value(value)}" for key, value in (kwargs or {}).items()]
        results = () if result is None else result if isinstance(result, tuple | list) else [result]
        names = [f"value{len(self._lines)}_{index}" for index in range(len(results))]
        for name, value in zip(names, results, strict=True):
            if not isinstance(value, Tensor | None):
                raise TypeError(f"{op} reads a tensor's value, which a trace would freeze")
            if value is not None and id(value) not in self._external_tensors:
                self._intermediates[id(value)] = name, value
        call = f"torch.ops.{op.overloadpacket}({', '.join(operands)})"
        self._lines.append(f"{', '.join(names)} = {call}" if names else call)
        return result

    def _format_value(self, value: Any) -> str:
        if isinstance(value, Tensor):
            if id(value) in self._intermediates:
                return self._intermediates[id(value)][0]
            self._external_tensors[id(value)] = value
            return f"external{id(value)}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._format_value, value))}]"
        return f"torch.device('{value}')" if isinstance(value, torch.device) else repr(value)

    def compile(self, outputs: Outputs) -> tuple[Any, list[Tensor]]:
        results = [self._format_value(list(outputs.values())), *self._mutated_names]
        return_line = f"return [{', '.join(results)}]"
        unpack_line = "".join(f"external{key}, " for key in self._external_tensors) + "= tensors"
        source = (
            "\n  ".join(["def run(tensors: List[Tensor]):", unpack_line, *self._lines, return_line])
            + "\n"
        )
        unit = torch._C.CompilationUnit()
        namespace: Any = {"torch": torch}
        unit.define(source, namespace.get)
        return unit.run, [tensor.detach() for tensor in self._external_tensors.values()]
