"""A trained DS-MCTS policy, which needs no Ray."""

from typing import Any, Self

import numpy as np
from gymnasium import Space

from wayout.algos.core.agent import FIRST_ENV_INDEX
from wayout.algos.core.onnx_graphs import OnnxGraph
from wayout.algos.core.policy import SavedPolicy
from wayout.algos.ds_mcts.searcher import make_searcher
from wayout.algos.ds_mcts.settings import DSMCTSSettings
from wayout.algos.nn.networks import get_weights, restore_networks
from wayout.algos.planning.mcts import Trees
from wayout.envs.core.config import TaskSettings
from wayout.envs.core.task_info import TaskInfo

MAX_NODES_PER_BATCH = 2**16  # bounds memory use, and keeps the trees in the CPU cache


class SearchPolicy(SavedPolicy[DSMCTSSettings]):
    plot_functions = ("wayout.algos.ds_mcts.plots:draw_search_tree",)

    def __init__(
        self,
        settings: DSMCTSSettings,
        observation_space: Space,
        action_space: Space,
        weights: dict[str, np.ndarray],
        task_model: object,
    ) -> None:
        super().__init__(settings, observation_space, action_space)
        searcher_class = settings.get_variant().get_searcher_class()
        self.networks = restore_networks(lambda: searcher_class.build_networks(settings), weights)
        self.inputs_description = searcher_class.inputs_description
        self._set_task_model(task_model)

    def _set_task_model(self, task_model: object) -> None:
        self.searcher = make_searcher(self.settings, task_model)
        self.searcher.set_networks(self.networks)

    def set_task_info(self, task_info: TaskInfo) -> None:
        task_info.check_observation_layout("ds-mcts")
        if task_info.settings is not None:  # on a user's env, it keeps the model of its training
            self._set_task_model(self.searcher.adapt_task_model(task_info))

    def reset_envs(self, env_indices: np.ndarray) -> None:
        self.searcher.memory.reset(env_indices)

    def act_batch(self, observations: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        searcher = self.searcher
        searcher.memory.observe(observations, env_indices)
        if self.settings.act_by_search:
            batch_count = 1 + len(env_indices) * self.settings.simulations // MAX_NODES_PER_BATCH
            batches = np.array_split(env_indices, batch_count)
            actions = np.concatenate(
                [searcher.get_best_actions(searcher.search(batch), batch) for batch in batches]
            )
        else:
            priors = searcher.predict_priors(searcher.compute_root_sap_inputs(env_indices))
            actions = priors.numpy().argmax(1)
        searcher.memory.record_actions(actions, env_indices)
        return actions

    def plan_step(self, observations: np.ndarray) -> Trees:
        """Observes a batch of one in `act`'s episode, and returns the search tree for it."""
        self.searcher.memory.observe(observations, FIRST_ENV_INDEX)
        return self.searcher.search(FIRST_ENV_INDEX)

    def get_weights(self) -> dict[str, np.ndarray]:
        return get_weights(self.networks)

    def get_onnx_graph(self, task: TaskSettings) -> OnnxGraph:
        return self.searcher.get_onnx_graph()

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | self.searcher.serialize_task_model()

    @classmethod
    def from_state(cls, settings: DSMCTSSettings, state: dict[str, Any], *_: Any) -> Self:
        task_model = settings.get_variant().get_searcher_class().deserialize_task_model(state)
        return super().from_state(settings, state, task_model)
