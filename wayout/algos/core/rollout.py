"""Samples from a vector env, with a state that can be stored without pickling the envs."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector import VectorEnv

from wayout.algos.core.episode_metrics import TRAINING_SEEDS, EpisodeTracker
from wayout.algos.core.preprocessing import ActionCodec, ObservationCodec
from wayout.algos.core.sample_batch import SampleBatch

if TYPE_CHECKING:
    from wayout.algos.wrappers.base import WrappedVectorEnv


class Rollout:
    """Each episode has its own seed, so that seed and its actions determine an env's state."""

    def __init__(
        self,
        envs: VectorEnv | WrappedVectorEnv,
        observation_codec: ObservationCodec,
        action_codec: ActionCodec,
        rng: np.random.Generator,
    ) -> None:
        self.envs, self.rng = envs, rng
        self._observation_codec, self._action_codec = observation_codec, action_codec
        self._seeds = np.zeros(envs.num_envs, np.int64)
        self._tracker = EpisodeTracker(envs.num_envs)
        self._recent_actions: deque[np.ndarray] = deque()
        self._reset_envs(np.ones(envs.num_envs, bool))

    def is_first_step(self) -> np.ndarray:
        return self._tracker.lengths == 0

    def collect(
        self, step_count: int, select_actions: Callable[[np.ndarray], np.ndarray]
    ) -> SampleBatch:
        """Steps every env; `select_actions` maps encoded observations to encoded actions."""
        transitions, episodes = [], []
        for _ in range(step_count):
            observations, is_first = self._observations, self.is_first_step()
            actions = select_actions(observations)
            rewards, terminated, is_done, info = self._step(actions)
            shaped_rewards = rewards + info.get("shaping_reward", 0.0)
            transitions.append(
                (observations, actions, shaped_rewards, self._observations, is_first, terminated)
            )
            if len(done_indices := is_done.nonzero()[0]):
                episodes += self._tracker.get_records(done_indices, terminated)
                self._reset_envs(is_done)
        for _ in range(len(self._recent_actions) - self._tracker.lengths.max()):
            self._recent_actions.popleft()
        arrays: list[Any] = [np.array(column) for column in zip(*transitions, strict=True)]
        return SampleBatch(*arrays, episodes=episodes)  # type: ignore[misc]

    def _step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict]:
        step = self.envs.step(self._action_codec.decode(actions))
        observations, rewards, terminated, truncated, info = step
        self._observations = self._observation_codec.encode(observations)
        self._recent_actions.append(actions)
        self._tracker.add_step(rewards, info)
        return rewards, terminated, terminated | truncated, info

    def _reset_envs(self, mask: np.ndarray, seeds: np.ndarray | None = None) -> None:
        if seeds is None:
            seeds = self.rng.integers(*TRAINING_SEEDS, size=len(mask))
        self._seeds[mask] = seeds[mask]
        self._tracker.reset(mask)
        env_seeds: Any = self._seeds.tolist()  # VectorEnv.reset is typed for a single seed
        observations, _ = self.envs.reset(seed=env_seeds, options={"reset_mask": mask})
        self._observations = self._observation_codec.encode(observations)

    def get_state(self) -> dict[str, Any]:
        return {
            "seeds": self._seeds.copy(),
            "lengths": self._tracker.lengths.copy(),
            "actions": np.array(self._recent_actions),
            "random": self.rng.bit_generator.state,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Replays each episode from its seed, staggered so that all finish on the last step."""
        seeds, action_history = state["seeds"], state["actions"]
        self._recent_actions.clear()
        for steps_left in range(len(action_history), -1, -1):
            if (is_starting := state["lengths"] == steps_left).any():
                self._reset_envs(is_starting, seeds)
            if steps_left and (is_done := self._step(action_history[-steps_left].copy())[2]).any():
                self._reset_envs(is_done)  # this env's stored episode has not started yet
        self.rng.bit_generator.state = state["random"]
