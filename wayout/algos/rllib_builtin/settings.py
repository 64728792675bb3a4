"""The settings of RLlib's built-in algorithms."""

from typing import Annotated, Any, Literal, Self

from gymnasium import Space
from pydantic import ConfigDict, Field, model_validator

from wayout.algos.core.action_spaces import (
    check_action_space,
    check_discrete_actions,
    get_choice_counts,
    is_bounded_box,
)
from wayout.algos.core.settings import AlgorithmSettings, Layers, ObservationKeys
from wayout.common.config import NonNegativeFloat, PositiveFloat, PositiveInt
from wayout.common.errors import InputError

BUILTIN_NAMES = ("rllib:PPO", "rllib:SAC", "rllib:DQN")


class BuiltinSettings(AlgorithmSettings):
    """RLlib's PPO, SAC or DQN. Any other key is passed to `training()` of RLlib's config."""

    model_config = ConfigDict(extra="allow")
    config_name = "wayout.algos.rllib_builtin.algorithm:BuiltinAlgorithm"
    policy_name = "wayout.algos.rllib_builtin.policy:BuiltinPolicy"
    mutable_keys = frozenset()
    is_general_purpose = needs_ray = stores_pickles = True

    name: Literal["rllib:PPO", "rllib:SAC", "rllib:DQN"]
    """Which of RLlib's built-in algorithms to train."""
    hidden: Layers = Field(default_factory=lambda: [128, 128])
    """The width of each hidden layer."""
    envs_per_runner: Annotated[PositiveInt, Field(le=4096)] = 8
    """The number of envs that each runner steps."""
    ignore_observations: ObservationKeys = Field(default_factory=list)
    """The keys of a Dict or Tuple observation that the networks do not receive."""
    log_observations: NonNegativeFloat = 0.0
    """The k of the input transform 2 log(1 + k x) / log(1 + k) - 1. 0 disables it."""
    reward_scale: PositiveFloat = 1.0
    """Multiplies the rewards that the learner receives. Reported returns are not scaled."""

    @model_validator(mode="after")
    def _reject_strings(self) -> Self:
        for key, value in (self.model_extra or {}).items():
            if _contains_string(value):
                raise ValueError(f"{key}: expected numbers or true or false; RLlib imports names")
        return self

    def check_actions(self, space: Space) -> None:
        requirement = "discrete or bounded continuous actions"
        if self.name == "rllib:DQN":
            check_discrete_actions(self.name, space)
        elif self.name == "rllib:SAC" and not is_bounded_box(space):
            check_discrete_actions(self.name, space, requirement)
        else:
            is_supported = is_bounded_box(space) or bool(get_choice_counts(space))
            check_action_space(self.name, space, is_supported, requirement)

    def check_observations(self, space: Space) -> None:
        super().check_observations(space)
        from wayout.algos.rllib_builtin.config import build_builtin_config

        try:
            build_builtin_config(self).validate()
        except (ValueError, TypeError) as error:  # only RLlib knows its settings
            raise InputError(" ".join(str(error).split("\nTo suppress")[0].split())) from None


def _contains_string(value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, str) or any(map(_contains_string, parts))
