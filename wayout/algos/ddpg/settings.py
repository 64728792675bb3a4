from typing import Annotated, Literal

from gymnasium import Space
from pydantic import Field

from wayout.algos.core.action_spaces import check_continuous_actions
from wayout.algos.core.settings import Layers
from wayout.algos.off_policy.settings import OffPolicySettings
from wayout.algos.wrappers.settings import ControlSettings
from wayout.common.config import NonNegativeFloat, PositiveFloat, PositiveInt, UnitInterval


class DDPGSettings(ControlSettings, OffPolicySettings):  # type: ignore[misc]
    config_name = "wayout.algos.ddpg.algorithm:DDPGConfig"
    networks_name = "wayout.algos.ddpg.networks:build_networks"
    mutable_keys = OffPolicySettings.mutable_keys.union(
        {"actor_lr", "tau", "policy_delay", "target_noise"},
        {"noise", "noise_min", "saturation_penalty"},
    )

    name: Literal["ddpg"] = "ddpg"
    """Deep deterministic policy gradient (Lillicrap et al., 2016), for continuous actions."""
    actor_hidden: Layers | None = None
    """The width of each hidden layer of the actor; null uses `hidden`."""
    actor_lr: PositiveFloat | None = None
    """The actor's learning rate; null uses `lr`."""
    tau: Annotated[UnitInterval, Field(gt=0)] = 0.005
    """The Polyak averaging rate of the target networks, per actor update."""

    twin_critics: bool = False
    """Trains two critics and bootstraps from their minimum (TD3, Fujimoto et al., 2018)."""
    policy_delay: PositiveInt = 1
    """The number of critic updates per actor update (TD3)."""
    target_noise: NonNegativeFloat = 0.0
    """The standard deviation of the noise on target actions, which are in [-1, 1] (TD3)."""
    target_noise_clip: NonNegativeFloat = 0.5
    """The maximum magnitude of the noise on target actions."""

    noise: NonNegativeFloat = 0.1
    """The standard deviation of the Gaussian exploration noise on actions in [-1, 1]."""
    noise_min: NonNegativeFloat | None = None
    """If set, the noise levels of a runner's envs are evenly spaced from `noise` to this."""
    saturation_penalty: NonNegativeFloat = 0.0
    """The weight of a quadratic penalty on the actor's outputs before tanh, whose gradient
    vanishes when they are large."""

    def check_actions(self, space: Space) -> None:
        check_continuous_actions(self.name, space)
