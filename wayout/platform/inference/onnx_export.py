"""`wayout export`: a policy as one ONNX file."""

import importlib.util
import io
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import wayout
from wayout.common.atomic import write_atomically
from wayout.common.errors import InputError, prefix_errors
from wayout.platform.config.loader import SPEC_FILE, load_stored_spec
from wayout.platform.evaluation.agent_loader import open_policy_file
from wayout.platform.storage.policies import read_policy

if TYPE_CHECKING:
    from wayout.algos.core.onnx_graphs import OnnxGraph

OPSET = 17


def export(run: str, onnx_path: str) -> dict[str, Any]:
    """Writes the policy of `run` to `onnx_path`, and returns its input and output names."""
    path = Path(onnx_path)
    if path.exists():
        raise InputError(f"--onnx {path}: exists; name another file, or delete it")
    check_onnx_installed()
    with open_policy_file(run) as policy_path:
        task = load_stored_spec(policy_path.with_name(SPEC_FILE)).task
        policy = read_policy(policy_path)
        with prefix_errors(run):
            graph = policy.get_onnx_graph(task)
            signature = task.get_signature(policy.observation_space, policy.action_space)
            content = serialize_graph(graph, {"task": task.name} | signature | graph.metadata)
    write_atomically(path, content)
    note = {"note": graph.metadata["note"]} if "note" in graph.metadata else {}
    return {"onnx": str(path), "inputs": list(graph.inputs), "outputs": graph.outputs} | note


def check_onnx_installed() -> None:
    if not importlib.util.find_spec("onnx"):
        raise InputError("export needs the onnx package: pip install onnx")


def serialize_graph(graph: OnnxGraph, metadata: dict[str, Any]) -> bytes:
    import onnx
    import torch

    content, names = io.BytesIO(), [*graph.inputs, *graph.outputs]
    with warnings.catch_warnings(action="ignore"), _configure_tracing():
        torch.onnx.export(
            graph.module,
            tuple(graph.inputs.values()),
            content,  # type: ignore[arg-type]
            input_names=list(graph.inputs),
            output_names=graph.outputs,
            dynamic_axes={name: {0: "batch"} for name in names},
            opset_version=OPSET,
            dynamo=False,  # the newer exporter needs another package, and takes seconds
        )
    model = onnx.load_from_string(content.getvalue())
    model.producer_name, model.producer_version = "wayout", wayout.__version__
    properties = {key: v if isinstance(v, str) else json.dumps(v) for key, v in metadata.items()}
    onnx.helper.set_model_props(model, properties)
    return model.SerializeToString()


@contextmanager
def _configure_tracing() -> Iterator[None]:
    """Disables fused attention kernels, which ONNX lacks, and reports any other such operator."""
    import torch

    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"its network has no ONNX form: {str(error).splitlines()[0]}") from error
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)
