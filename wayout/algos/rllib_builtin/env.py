"""A task as a single Gymnasium env for RLlib, with reward shaping and training seeds."""

from typing import Any

import gymnasium
import numpy as np

from wayout.algos.core.agent import FIRST_ENV_INDEX
from wayout.algos.core.episode_metrics import TRAINING_SEEDS, EpisodeTracker
from wayout.algos.rllib_builtin.policy import BuiltinCodec
from wayout.envs.core.factory import make_vector_env


class BuiltinEnv(gymnasium.Env):
    def __init__(self, context: dict[str, Any]) -> None:
        self._envs = make_vector_env(context["env"], context["arguments"], 1)
        self._settings = context["settings"]
        spaces = self._envs.single_observation_space, self._envs.single_action_space
        self._codec = BuiltinCodec(self._settings, *spaces, context.get("preprocessing_version", 1))
        self.observation_space = self._codec.observation_space
        self.action_space = self._codec.action_space
        self._tracker = EpisodeTracker(1)
        self._finished_episodes: list[dict[str, float]] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._tracker.reset(FIRST_ENV_INDEX)
        seeds = [int(self.np_random.integers(*TRAINING_SEEDS))]
        observations, _ = self._envs.reset(seed=seeds)  # type: ignore[arg-type]
        return self._codec.encode(observations)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        result = self._envs.step(self._codec.decode(np.asarray(action)[None]))
        observations, rewards, terminated, truncated, info = result
        self._tracker.add_step(rewards, info)
        if terminated[0] or truncated[0]:
            self._finished_episodes += self._tracker.get_records(FIRST_ENV_INDEX, terminated)
        shaped_rewards = self._settings.reward_scale * (rewards + info.get("shaping_reward", 0.0))
        done_flags = bool(terminated[0]), bool(truncated[0])
        return self._codec.encode(observations)[0], float(shaped_rewards[0]), *done_flags, {}

    def pop_episodes(self) -> list[dict[str, float]]:
        """Returns the records of the episodes finished since the last call, without shaping."""
        episodes, self._finished_episodes = self._finished_episodes, []
        return episodes
