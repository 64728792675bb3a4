"""The EnvRunner that collects samples for the search, the detector and the routes."""

import math
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium.vector import VectorEnv

from wayout.algos.core.episode_metrics import TRAINING_SEEDS
from wayout.algos.core.rollout import Rollout
from wayout.algos.core.sample_batch import SampleBatch
from wayout.algos.rescue.coverage_env import CoverageEnv
from wayout.algos.rescue.data_generation import collect_transitions, generate_labeled_images
from wayout.algos.rescue.detector import crop_images
from wayout.algos.rllib.env_runner import BatchedEnvRunner
from wayout.envs.core.factory import make_vector_env
from wayout.envs.fire_rescue.env import FireRescueVectorEnv


class RescueSampleBatch(NamedTuple):
    """The result of one runner's rollout."""

    search: SampleBatch
    crops: np.ndarray
    labels: np.ndarray
    moves: np.ndarray
    """Newly tried transitions [sample, (cell, move, next cell)]."""
    steps: int
    episodes: list[dict[str, float]]


def _get_transitions(rollout: Rollout) -> np.ndarray:
    return cast(CoverageEnv, rollout.envs).transitions


class RescueEnvRunner(BatchedEnvRunner):
    """Its rollout runs in a `CoverageEnv`. The task's own envs supply images and transitions."""

    @cached_property
    def _task_envs(self) -> FireRescueVectorEnv:
        num_envs = self.module.settings.detector_batch
        envs = make_vector_env(self.config.env_spec, self.config.env_config, num_envs)
        return cast(FireRescueVectorEnv, envs.unwrapped)

    def _make_envs(self, transitions: np.ndarray | None = None) -> CoverageEnv:
        graph, num_envs = self.config.task_model, self.config.num_envs_per_env_runner
        transitions = self.module.moves.to_numpy() if transitions is None else transitions
        entrance = graph.cell_indices[self._task_envs.entrance]
        return CoverageEnv(graph, transitions, entrance, num_envs)

    def _restart_if_changed(self, transitions: np.ndarray, rollout: Rollout) -> Rollout:
        """Returns `rollout`, or a new one if its env simulates other `transitions`."""
        if not np.array_equal(transitions, _get_transitions(rollout)):
            codecs = self.module.observation_codec, self.module.action_codec
            envs = cast(VectorEnv, self._make_envs(transitions))
            rollout = self._rollout = Rollout(envs, *codecs, rollout.rng)
        return rollout

    def _collect(self, rollout: Rollout, exploration: float | None) -> RescueSampleBatch:
        graph, envs = self.config.task_model, self._task_envs
        transitions = self.module.moves.to_numpy()
        rollout = self._restart_if_changed(transitions, rollout)
        search = super()._collect(rollout, exploration)
        envs.has_camera = False
        moves = collect_transitions(envs, graph, transitions)
        batch_count = math.ceil(search.steps * self.module.settings.looks_per_step / envs.num_envs)
        batches = [
            generate_labeled_images(envs, graph, rollout.rng, TRAINING_SEEDS)
            for _ in range(batch_count)
        ]
        crops = np.concatenate([crop_images(images) for images, _ in batches])
        labels = np.concatenate([labels for _, labels in batches])
        return RescueSampleBatch(search, crops, labels, moves, search.steps, search.episodes)

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        state = super().get_state()
        return state | {"ends": _get_transitions(self._rollout)} if self._rollout else state

    def set_state(self, state: dict[str, Any]) -> None:
        if "ends" in state:
            self._restart_if_changed(np.array(state["ends"]), self.ensure_rollout(0))
        super().set_state(state)
