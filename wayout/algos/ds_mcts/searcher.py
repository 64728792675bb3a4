"""The interface of DS-MCTS's variants, and the tree search that they share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, nn
from torch.nn import functional

from wayout.algos.core.onnx_graphs import OnnxGraph
from wayout.algos.ds_mcts.replay_buffer import SampleColumns
from wayout.algos.ds_mcts.settings import DSMCTSSettings
from wayout.algos.estimation.observation_history import SourceMemory
from wayout.algos.estimation.plume_belief import PlumeBelief
from wayout.algos.planning.mcts import ModelOutput, Trees, TreeSearch
from wayout.envs.core.task_info import TaskInfo


class TrainingSchedule(NamedTuple):
    """After each `interval` new samples, a network trains on `replay_ratio` times as many."""

    interval: int
    batch_size: int
    lr: float
    replay_ratio: float
    loss_function: Callable[[Tensor, Tensor], Tensor] = functional.cross_entropy


class Searcher[TaskModel, MemoryT: SourceMemory | PlumeBelief]:
    """A variant's memory, networks and search: it selects actions and generates training samples.

    The task model is all that the searcher knows of the task before an episode.
    """

    inputs_description: ClassVar[str]

    def __init__(
        self,
        settings: DSMCTSSettings,
        task_model: TaskModel,
        memory: MemoryT,
        num_actions: int,
        num_outcomes: int = 1,
    ) -> None:
        self.settings, self.task_model = settings, task_model
        self.memory, self.num_actions = memory, num_actions
        parameters = (settings.depth, settings.uct_weight, settings.gamma, settings.backup)
        self._search = TreeSearch(num_actions, settings.simulations, *parameters, num_outcomes)

    # The task model

    @staticmethod
    def build_task_model(task_info: TaskInfo) -> TaskModel:
        raise NotImplementedError

    def adapt_task_model(self, task_info: TaskInfo) -> TaskModel:
        """Returns the model with which a trained policy plays `task_info`, or raises InputError."""
        raise NotImplementedError

    def serialize_task_model(self) -> dict[str, Any]:
        """Returns the entries that a stored policy holds beside its weights."""
        raise NotImplementedError

    @staticmethod
    def deserialize_task_model(state: dict[str, Any]) -> TaskModel:
        raise NotImplementedError

    # Networks

    @staticmethod
    def build_networks(settings: DSMCTSSettings) -> dict[str, nn.Module]:
        """Returns "sap", "rap" and any further networks, by their names in stored weights."""
        raise NotImplementedError

    def set_networks(self, networks: nn.ModuleDict) -> None:
        """Must be called again whenever the weights of `networks` have changed."""
        self.networks, self._sap, self._rap = networks, networks["sap"], networks["rap"]

    def get_onnx_graph(self) -> OnnxGraph:
        """Returns the graph of the networks, or raises InputError with the reason for none."""
        raise NotImplementedError

    # Acting

    def search(self, env_indices: np.ndarray, num_simulations: int | None = None) -> Trees:
        """Builds a tree per env, seeded by the episode's step so that acting is deterministic."""
        search = self._search
        if num_simulations:
            search = replace(search, num_simulations=num_simulations)

        def evaluate_paths(tree_indices: np.ndarray, paths: np.ndarray) -> ModelOutput:
            features = self.memory.compute_features(env_indices[tree_indices], paths)
            return self.evaluate_nodes(*features)

        with torch.inference_mode():
            return search.run(evaluate_paths, self.memory.arrays["steps"][env_indices])

    def evaluate_nodes(self, *features: np.ndarray) -> ModelOutput:
        """Runs the networks on the result of `memory.compute_features`."""
        raise NotImplementedError

    def predict_priors(self, sap_inputs: np.ndarray) -> Tensor:
        """Returns the action probabilities [node, action]."""
        if not self.settings.use_sap:
            return torch.full((len(sap_inputs), self.num_actions), 1 / self.num_actions)
        return self._sap.forward(torch.from_numpy(sap_inputs)).detach().softmax(1)

    def compute_root_sap_inputs(self, env_indices: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def get_best_actions(self, trees: Trees, env_indices: np.ndarray) -> np.ndarray:
        return trees.get_best_actions()

    # Training

    def configure_training_envs(self, envs: VectorEnv) -> None:
        """Adjusts a runner's unwrapped `envs` before their first episode."""

    def generate_samples(
        self, trees: Trees, envs: VectorEnv, observations: np.ndarray, rng: np.random.Generator
    ) -> dict[str, SampleColumns]:
        """Returns each network's samples from the step that `trees` searched in all of `envs`.

        The hidden state of the unwrapped `envs` may be used for labels only.
        """
        raise NotImplementedError

    def get_training_schedules(self) -> dict[str, TrainingSchedule]:
        """Returns a schedule for each network of `build_networks`."""
        settings = self.settings
        return {
            "sap": TrainingSchedule(
                settings.sap_every, settings.sap_batch, settings.sap_lr, settings.sap_passes
            ),
            "rap": TrainingSchedule(
                settings.rap_every,
                settings.rap_batch,
                settings.rap_lr,
                settings.rap_passes,
                functional.mse_loss,
            ),
        }

    def prepare_batch(self, network_name: str, columns: SampleColumns) -> SampleColumns:
        """Converts `columns` from the replay buffer to the network's inputs and labels."""
        return columns


def make_searcher(settings: DSMCTSSettings, task_model: object) -> Searcher:
    """Builds the searcher of `settings.memory`, whose constructor takes these two arguments."""
    searcher_class: Callable[..., Searcher] = settings.get_variant().get_searcher_class()
    return searcher_class(settings, task_model)
