"""The entry points that `gymnasium.make` and `gymnasium.make_vec` call for every task."""

import pkgutil
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode

from wayout.envs.core.base_env import METADATA, BaseVectorEnv
from wayout.envs.core.batches import select_observations


def make_task_env(task_settings_class: str, num_envs: int = 1, **arguments: Any) -> BaseVectorEnv:
    """Builds the env that `arguments` select. `task_settings_class` is a `module:Class`."""
    env_class = pkgutil.resolve_name(task_settings_class).get_env_class(arguments)
    return pkgutil.resolve_name(env_class)(num_envs, **arguments)


class SingleEnv(gymnasium.Env):
    """Gymnasium's single-env interface to a vector env with one env."""

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.vector_env = make_task_env(
            render_mode=render_mode, autoreset_mode=AutoresetMode.DISABLED, **settings
        )
        self.render_mode = render_mode
        self.observation_space = self.vector_env.single_observation_space
        self.action_space = self.vector_env.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, info = self.vector_env.reset(seed=seed, options=options)
        return select_observations(observations, 0), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.vector_env.step([action])
        scalar_info = {key: values.item() for key, values in info.items() if key[0] != "_"}
        ends = terminated.item(), truncated.item()
        return select_observations(observations, 0), rewards.item(), *ends, scalar_info

    def render(self) -> Any:
        frames = self.vector_env.render()
        return frames[0] if frames else None
