"""Adapters that run Stable-Baselines3 and SBX on Wayout's vector envs, at the same env speed."""

import importlib
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

import wayout  # noqa: F401 (it registers the tasks)

LIBRARIES = {"SB3": "stable_baselines3", "SBX": "sbx"}


def configure_library(library: str, thread_count: int) -> dict[str, Any]:
    """Configures torch as Wayout does, and returns the policy kwargs of the fastest optimizer."""
    torch.set_num_threads(thread_count)
    torch.set_flush_denormal(True)
    return {"optimizer_kwargs": {"fused": True}} if library == "SB3" else {}


def build_model(name: str, *arguments: Any, **settings: Any) -> Any:
    """Builds the model `name`, such as "SBX TD3", on the CPU with logging disabled."""
    library, algorithm = name.split()
    model_class = getattr(importlib.import_module(LIBRARIES[library]), algorithm)
    model = model_class(*arguments, device="cpu", **settings)
    model.set_logger(Logger(None, []))
    return model


class VecEnvAdapter(VecEnv):
    """An SB3 VecEnv with the reward shaping and scaling that Wayout's own learner gets."""

    def __init__(
        self,
        env_id: str,
        num_envs: int,
        arguments: dict[str, Any] | None = None,
        preprocess: Callable[[np.ndarray], np.ndarray] | None = None,
        reward_scale: float = 1.0,
    ) -> None:
        envs = gymnasium.make_vec(env_id, num_envs, autoreset_mode="SameStep", **arguments or {})
        self._envs = envs
        self.preprocess = preprocess or np.asarray
        self._reward_scale = reward_scale
        observation_space = envs.single_observation_space
        if preprocess:
            observation_space = gymnasium.spaces.Box(
                -np.inf, np.inf, preprocess(envs.reset()[0]).shape[1:]
            )
        super().__init__(num_envs, observation_space, envs.single_action_space)

    def reset(self) -> np.ndarray:
        return self.preprocess(self._envs.reset(seed=self._seeds[0])[0])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple:
        observations, rewards, terminated, truncated, info = self._envs.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if len(env_indices := np.flatnonzero(dones := terminated | truncated)):
            for env_index, final_observation in zip(
                env_indices, self.preprocess(info["final_obs"][env_indices]), strict=True
            ):
                infos[env_index] = {
                    "terminal_observation": final_observation,
                    "TimeLimit.truncated": truncated[env_index],
                }
        shaped_rewards = self._reward_scale * (rewards + info["shaping_reward"])
        return self.preprocess(observations), shaped_rewards, dones, infos

    def close(self) -> None:
        self._envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._envs, attr_name)] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self._envs, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, **keywords: Any) -> list[Any]:
        raise NotImplementedError

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs


class ConvFeatures(BaseFeaturesExtractor):
    def __init__(self, space: Any, layers: list[tuple[int, int, int]]) -> None:
        convolutions, channels = nn.Sequential(), space.shape[0]
        for out_channels, kernel, stride in layers:
            convolutions.extend(
                [nn.Conv2d(channels, out_channels, kernel, stride), nn.ReLU(inplace=True)]
            )
            channels = out_channels
        super().__init__(space, convolutions(torch.zeros(space.shape)).numel())
        self.convolutions = convolutions

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.convolutions(images).flatten(1)


class CellFeatures(BaseFeaturesExtractor):
    """A first layer that is an embedding of the cell index, like Wayout's. One-hot is slower."""

    def __init__(self, space: Any, cell_count: int, feature_count: int) -> None:
        super().__init__(space, feature_count)
        self.embedding = nn.Embedding(cell_count, feature_count)
        nn.init.uniform_(self.embedding.weight, -0.25, 0.25)
        self.bias = nn.Parameter(torch.empty(feature_count).uniform_(-0.25, 0.25))

    def forward(self, indices: torch.Tensor) -> torch.Tensor:
        return (self.embedding(indices[:, 0].long()) + self.bias).relu()
