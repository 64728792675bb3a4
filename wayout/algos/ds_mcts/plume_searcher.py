"""`memory: plume`: the tree branches on moves and hits, and RAP values the leaves' beliefs."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, nn

from wayout.algos.core.onnx_graphs import OnnxGraph
from wayout.algos.ds_mcts.replay_buffer import SampleColumns
from wayout.algos.ds_mcts.searcher import Searcher
from wayout.algos.ds_mcts.settings import DSMCTSSettings
from wayout.algos.estimation.plume_belief import BELIEF_FEATURE_COUNT, MOVE_COUNT, PlumeBelief
from wayout.algos.nn.networks import MLP
from wayout.algos.planning.mcts import ModelOutput, Trees, make_root_paths
from wayout.common.errors import InputError
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.plume.config import PlumeSettings
from wayout.envs.plume.env import PlumeVectorEnv

# RAP predicts sqrt(remaining steps / STEPS_UNIT). A logarithm would underweight the long searches,
# which dominate the mean.
STEPS_UNIT = 16
SAP_SAMPLE_STRIDE = 16  # SAP's samples are large, so only one root in this many becomes one


class BeliefFeatureSAP(MLP):
    """Maps the belief after each move and no hit [node, move, feature] to logits [node, move]."""

    def __init__(self) -> None:
        super().__init__([BELIEF_FEATURE_COUNT, 32, 1])

    def forward(self, features: Tensor) -> Tensor:
        return 4 * super().forward(features.flatten(0, 1)).view(features.shape[:2])


class PlumeSearcher(Searcher[PlumeSettings, PlumeBelief]):
    inputs_description = "its observations and the plume's law"

    def __init__(self, settings: DSMCTSSettings, plume: PlumeSettings) -> None:
        super().__init__(settings, plume, PlumeBelief(plume), MOVE_COUNT, len(plume.first_hit) + 1)
        self._root_features: tuple[np.ndarray, ...] = ()

    @staticmethod
    def build_task_model(task_info: TaskInfo) -> PlumeSettings:
        return task_info.get_settings(PlumeSettings)

    def adapt_task_model(self, task_info: TaskInfo) -> PlumeSettings:
        """Keeps the law of training, since the true one is hidden from a deployed policy."""
        trained, task = self.task_model, task_info.get_settings(PlumeSettings)
        if (trained.size, len(trained.first_hit)) != (task.size, len(task.first_hit)):
            raise InputError(
                f"it was trained with task.size={trained.size} and {len(trained.first_hit)} values "
                f"in task.first_hit, and this task has {task.size} and {len(task.first_hit)}"
            )
        return trained

    def serialize_task_model(self) -> dict[str, Any]:
        return {"plume": self.task_model.model_dump(mode="json")}

    @staticmethod
    def deserialize_task_model(state: dict[str, Any]) -> PlumeSettings:
        return PlumeSettings.parse(state["plume"], "plume")

    @staticmethod
    def build_networks(settings: DSMCTSSettings) -> dict[str, nn.Module]:
        return {"sap": BeliefFeatureSAP(), "rap": MLP([BELIEF_FEATURE_COUNT, *settings.hidden, 1])}

    def get_onnx_graph(self) -> OnnxGraph:
        raise InputError(
            "its networks read the belief that memory: plume computes over an episode, and that "
            "has no ONNX form; run it with wayout.load_policy, or as an MLflow model"
        )

    def search(self, env_indices: np.ndarray, num_simulations: int | None = None) -> Trees:
        self._root_features = ()
        return super().search(env_indices, num_simulations)

    def evaluate_nodes(self, *features: np.ndarray) -> ModelOutput:
        self._root_features = self._root_features or features  # a search evaluates its roots first
        _, child_features, probabilities = features
        outputs = self._rap.forward(torch.from_numpy(child_features).flatten(0, 2))
        values = -STEPS_UNIT * outputs.square().view(probabilities.shape).numpy()
        priors = self.predict_priors(child_features[:, :, 0]).numpy()
        return ModelOutput(priors, np.full_like(priors, -1), probabilities, values)

    def compute_root_sap_inputs(self, env_indices: np.ndarray) -> np.ndarray:
        return self.memory.compute_features(env_indices, make_root_paths(env_indices))[1][:, :, 0]

    def get_best_actions(self, trees: Trees, env_indices: np.ndarray) -> np.ndarray:
        """Penalizes revisits, since small value errors could make the robot oscillate."""
        rows, columns = self.memory.get_next_cells(env_indices)
        visit_counts = self.memory.arrays["returns"][env_indices[:, None], rows, columns]
        penalties = self.settings.return_cost * np.maximum(visit_counts - 1, 0)
        return (trees.q_values[:, 0] - penalties).argmax(1)

    def configure_training_envs(self, envs: VectorEnv) -> None:
        assert isinstance(envs, PlumeVectorEnv)
        envs.set_source_power(self.settings.source_power)

    def generate_samples(
        self, trees: Trees, envs: VectorEnv, observations: np.ndarray, rng: np.random.Generator
    ) -> dict[str, SampleColumns]:
        """Labels come from the search alone: the belief is exact, so the source adds nothing."""
        root_features, child_features, _ = self._root_features
        q_values = trees.q_values[:, 0]
        samples: dict[str, SampleColumns] = {
            "rap": (root_features, np.sqrt(-q_values.max(1, keepdims=True) / STEPS_UNIT))
        }
        if self.settings.use_sap:
            stride = SAP_SAMPLE_STRIDE
            samples["sap"] = (child_features[::stride, :, 0], q_values[::stride].argmax(1))
        return samples
