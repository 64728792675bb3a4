"""The EnvRunner that acts by tree search and generates the networks' samples."""

from collections import defaultdict
from typing import Any, cast

import numpy as np
from gymnasium.vector import VectorEnv

from wayout.algos.core.rollout import Rollout
from wayout.algos.ds_mcts.replay_buffer import SampleColumns, SearchSampleBatch
from wayout.algos.ds_mcts.searcher import make_searcher
from wayout.algos.rllib.env_runner import BatchedEnvRunner


class SearchEnvRunner(BatchedEnvRunner):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._searcher = make_searcher(self.module.settings, self.config.task_model)

    def _make_envs(self) -> VectorEnv:
        envs = super()._make_envs()
        self._searcher.configure_training_envs(envs.unwrapped)
        return envs

    def _collect(self, rollout: Rollout, exploration: float | None) -> SearchSampleBatch:
        searcher, memory, rng = self._searcher, self._searcher.memory, rollout.rng
        searcher.set_networks(self.module.policy)
        envs = cast(VectorEnv, rollout.envs).unwrapped
        env_indices = np.arange(envs.num_envs)
        epsilon = 1.0 if exploration is None else exploration
        samples_by_network: dict[str, list[SampleColumns]] = defaultdict(list)

        def select_actions(observations: np.ndarray) -> np.ndarray:
            memory.reset(env_indices[rollout.is_first_step()])
            memory.observe(observations, env_indices)
            trees = searcher.search(env_indices, searcher.settings.training_simulations)
            samples = searcher.generate_samples(trees, envs, observations, rng)
            for name, columns in samples.items():
                samples_by_network[name].append(columns)
            is_random = rng.random(len(env_indices)) < epsilon
            random_actions = rng.integers(searcher.num_actions, size=len(env_indices))
            best_actions = searcher.get_best_actions(trees, env_indices)
            actions = np.where(is_random, random_actions, best_actions)
            memory.record_actions(actions, env_indices)
            return actions[:, None]

        batch = rollout.collect(self.config.rollout_fragment_length, select_actions)
        columns_by_network: dict[str, SampleColumns] = {
            name: tuple(map(np.concatenate, zip(*steps, strict=True)))
            for name, steps in samples_by_network.items()
        }
        return SearchSampleBatch(columns_by_network, batch.steps, batch.episodes)

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        return super().get_state() | {"memory": self._searcher.memory.arrays}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if "memory" in state:
            arrays = {name: np.array(values) for name, values in state["memory"].items()}
            self._searcher.memory.arrays = arrays
