"""A policy directory as an MLflow model, written without MLflow, which is slow to import."""

import json
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from wayout.algos.core.agent import Agent
from wayout.common.atomic import write_atomically
from wayout.common.files import dump_yaml
from wayout.envs.core.config import TaskSettings
from wayout.platform.storage.policies import POLICY_FILE, read_policy

# Wayout is not listed: it is not on PyPI, so its name could install an unrelated package.
REQUIREMENTS = ("mlflow", "torch", "numpy", "gymnasium")


def write_model_files(directory: Path, task: TaskSettings, policy: Agent) -> None:
    """Writes `MLmodel` and `requirements.txt` to the policy directory."""
    flavor = {"loader_module": __name__, "data": POLICY_FILE}
    flavor["python_version"] = platform.python_version()
    model: dict[str, Any] = {"flavors": {"python_function": flavor}}
    if (observations := task.get_example_observations(policy.observation_space)) is not None:
        actions = np.zeros((1, *(policy.action_space.shape or ())), policy.action_space.dtype)
        model["signature"] = {
            "inputs": _format_schema(observations),
            "outputs": _format_schema(actions),
        }
    write_atomically(directory / "MLmodel", dump_yaml(model))
    requirements = [f"{name}=={version(name).split('+')[0]}\n" for name in REQUIREMENTS]
    write_atomically(directory / "requirements.txt", "".join(requirements))


def _format_schema(batch: np.ndarray) -> str:
    tensor = {"dtype": batch.dtype.name, "shape": [-1, *batch.shape[1:]]}
    return json.dumps([{"type": "tensor", "tensor-spec": tensor}])


class _PolicyModel:
    def __init__(self, policy: Agent) -> None:
        self._policy = policy

    def predict(
        self, model_input: Iterable[Any], params: dict[str, Any] | None = None
    ) -> np.ndarray:
        """Returns an action per row. A stateful policy treats the rows as one episode."""
        self._policy.reset()
        return np.array([self._policy.act(observation) for observation in model_input])


def _load_pyfunc(path: str) -> _PolicyModel:
    """MLflow's entry point. Stored MLmodel files name this module, so it cannot be renamed."""
    return _PolicyModel(read_policy(Path(path)))
