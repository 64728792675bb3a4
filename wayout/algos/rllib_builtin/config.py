"""Builds RLlib's config of PPO, SAC or DQN from a spec's settings."""

import inspect
from typing import TYPE_CHECKING

from ray.rllib.algorithms import dqn, ppo, sac
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from wayout.common.errors import InputError, format_suggestion

if TYPE_CHECKING:
    from wayout.algos.rllib_builtin.settings import BuiltinSettings

CONFIG_CLASSES = {
    "rllib:PPO": ppo.PPOConfig,
    "rllib:SAC": sac.SACConfig,
    "rllib:DQN": dqn.DQNConfig,
}


def build_builtin_config(settings: BuiltinSettings) -> AlgorithmConfig:
    """Passes the extra keys of `settings` to `training()`; an unknown one raises `InputError`."""
    config, arguments = CONFIG_CLASSES[settings.name](), settings.model_extra or {}
    methods = [vars(base)["training"] for base in type(config).mro() if "training" in vars(base)]
    valid_keys = {name for method in methods for name in inspect.signature(method).parameters}
    for key in arguments.keys() - valid_keys:
        raise InputError(f"unknown key '{key}'; {format_suggestion(key, sorted(valid_keys))}")
    return config.training(**arguments).rl_module(model_config={"fcnet_hiddens": settings.hidden})
