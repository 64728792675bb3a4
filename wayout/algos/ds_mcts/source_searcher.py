"""What the `window` and `belief` variants share: the source task's motion model and labels."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from wayout.algos.core.agent import FIRST_ENV_INDEX
from wayout.algos.core.onnx_graphs import GraphModule, OnnxGraph
from wayout.algos.core.policy import deserialize_plan, serialize_plan
from wayout.algos.ds_mcts.replay_buffer import SampleColumns
from wayout.algos.ds_mcts.searcher import Searcher
from wayout.algos.ds_mcts.settings import DSMCTSSettings
from wayout.algos.estimation.observation_history import SourceMemory
from wayout.algos.planning.mcts import ModelOutput, Trees, make_root_paths
from wayout.common.errors import InputError
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.source_seeking.env import SourceSeekingVectorEnv
from wayout.envs.source_seeking.motion import HEADING_COUNT, NO_MOVE, MotionModel, make_motion_model

ONNX_NOTE = (
    "This file holds only SAP and RAP, without the memory and the tree search that use them. "
    "To act, use wayout.load_policy."
)


class SourceSearcher[MemoryT: SourceMemory](Searcher[MotionModel, MemoryT]):
    """Moves are deterministic, and RAP predicts the reward of each move from a node."""

    inputs_description = "its observations and the plan"

    def __init__(self, settings: DSMCTSSettings, motion: MotionModel, memory: MemoryT) -> None:
        memory.reading_unit = settings.reading_unit
        super().__init__(settings, motion, memory, HEADING_COUNT)

    @staticmethod
    def build_task_model(task_info: TaskInfo) -> MotionModel:
        return make_motion_model(task_info)

    def adapt_task_model(self, task_info: TaskInfo) -> MotionModel:
        """Takes the new plan and robot. The signal law is in the weights, so it stays."""
        return self.build_task_model(task_info)

    def serialize_task_model(self) -> dict[str, Any]:
        motion = self.task_model
        return {
            "plan": serialize_plan(motion.plan),
            "motion": {"step_length": motion.step_length, "found_within": motion.found_within},
        }

    @staticmethod
    def deserialize_task_model(state: dict[str, Any]) -> MotionModel:
        return MotionModel(deserialize_plan(state["plan"]), **state["motion"])

    def get_onnx_graph(self) -> OnnxGraph:
        if not (self.settings.use_sap and self.settings.use_rap):
            raise InputError("an ablation without SAP or RAP cannot be exported")

        def predict(sap_input: Tensor, rap_input: Tensor) -> tuple[Tensor, Tensor]:
            priors = self._sap.forward(sap_input).softmax(1)
            return priors, self._rap.forward(rap_input, priors)

        examples = self.memory.compute_features(FIRST_ENV_INDEX, make_root_paths(FIRST_ENV_INDEX))
        inputs = dict(zip(("sap_input", "rap_input"), map(torch.tensor, examples), strict=True))
        module = GraphModule(self.networks, predict)
        return OnnxGraph(module, inputs, ["priors", "rewards"], {"note": ONNX_NOTE})

    def compute_root_sap_inputs(self, env_indices: np.ndarray) -> np.ndarray:
        return self.memory.compute_features(env_indices, make_root_paths(env_indices))[0]

    def evaluate_nodes(self, *features: np.ndarray) -> ModelOutput:
        sap_inputs, rap_inputs = features
        priors = self.predict_priors(sap_inputs)
        return ModelOutput(priors.numpy(), self._predict_rewards(rap_inputs, priors))

    def _predict_rewards(self, rap_inputs: np.ndarray, priors: Tensor) -> np.ndarray:
        return self._rap.forward(torch.from_numpy(rap_inputs), priors).numpy()

    def get_node_positions(self, trees: Trees) -> np.ndarray:
        """Returns the grid points [node, 2] of the tree that was searched for env 0."""
        points = [self.memory.arrays["points"][0]]
        for node in range(1, trees.node_counts[0]):
            parent = points[trees.parents[0, node]]
            path = np.array([[trees.edge_from_parent[0, node]]], np.int64)
            points.append(self.task_model.simulate_paths(parent[None], path)[0, 1])
        return np.array(points)

    def get_source_belief(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Returns env 0's candidates [candidate, 2] and their probabilities, if it has a belief."""
        return None

    def generate_samples(
        self, trees: Trees, envs: VectorEnv, observations: np.ndarray, rng: np.random.Generator
    ) -> dict[str, SampleColumns]:
        assert isinstance(envs, SourceSeekingVectorEnv)
        samples: dict[str, SampleColumns] = {}
        if self.settings.use_sap:
            inputs = self.compute_root_sap_inputs(np.arange(envs.num_envs))
            visits = trees.action_visits[:, 0]
            samples["sap"] = (inputs, (visits / visits.sum(1, keepdims=True)).astype(np.float32))
        if self.settings.use_rap:
            samples["rap"] = self.generate_rap_samples(envs, rng)
        return samples

    def generate_rap_samples(
        self, envs: SourceSeekingVectorEnv, rng: np.random.Generator
    ) -> SampleColumns:
        """Returns RAP's inputs, the priors and the labels [node, move] at the ends of random paths.

        The robot's actual path would leak information about the readings that the inputs mask.
        """
        settings, memory = self.settings, self.memory
        env_indices = np.repeat(np.arange(envs.num_envs), settings.imagined_paths)
        paths = rng.integers(HEADING_COUNT, size=(len(env_indices), settings.depth - 1))
        lengths = rng.integers(settings.depth, size=(len(env_indices), 1))
        paths[np.arange(settings.depth - 1) >= lengths] = NO_MOVE
        truth = envs.get_ground_truth(env_indices, memory.simulate_paths(env_indices, paths))
        # Finding the source is labelled as reaching it, and later moves have the label 0.
        signal = np.where(truth.is_found, envs.settings.signal_strength, truth.signal)
        distances = {"manhattan": truth.manhattan_distance, "route": truth.path_length}
        distance = np.where(truth.is_found, 0.0, distances[settings.label_distance])
        values = settings.alpha * signal / settings.reading_unit - (1 - settings.alpha) * distance
        rewards = values[:, -HEADING_COUNT:] - values[:, -HEADING_COUNT - 1, None]
        rewards[truth.is_found[:, :-HEADING_COUNT].any(1)] = 0.0
        rewards = np.nan_to_num(rewards, posinf=0, neginf=0).astype(np.float32)
        sap_inputs, rap_inputs = memory.compute_features(env_indices, paths)
        return rap_inputs, self.predict_priors(sap_inputs).numpy(), settings.reward_scale * rewards
