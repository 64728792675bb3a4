from typing import Annotated, Literal

from gymnasium import Space
from pydantic import Field

from wayout.algos.core.action_spaces import check_discrete_actions
from wayout.algos.off_policy.settings import OffPolicySettings
from wayout.algos.wrappers.settings import PlannerShieldSettings
from wayout.common.config import PositiveInt, UnitInterval


class DQNSettings(PlannerShieldSettings, OffPolicySettings):  # type: ignore[misc]
    config_name = "wayout.algos.dqn.algorithm:DQNConfig"
    networks_name = "wayout.algos.dqn.networks:build_networks"
    mutable_keys = OffPolicySettings.mutable_keys.union(
        {"double", "loss", "target_every", "epsilon_end"}
    )

    name: Literal["dqn"] = "dqn"
    """Deep Q-learning (Mnih et al., 2015), for discrete actions."""
    double: bool = True
    """Selects the next action with the online network (double DQN, van Hasselt et al., 2016)."""
    dueling: bool = False
    """Splits the output into a state value and advantages (Wang et al., 2016)."""
    loss: Literal["mse", "huber"] = "huber"
    """The loss on the TD error."""

    target_every: PositiveInt = 100
    """The interval, in `target_unit`, at which the online network is copied to the target."""
    target_unit: Literal["updates", "episodes"] = "updates"
    """What `target_every` counts."""

    epsilon_start: UnitInterval = 1.0
    """The initial probability of a random action."""
    epsilon_end: UnitInterval = 0.05
    """The final probability of a random action."""
    epsilon_steps: PositiveInt = 10_000
    """The env steps over which epsilon decays linearly. Unit: steps."""
    epsilon_episode_factor: Annotated[UnitInterval, Field(gt=0)] | None = None
    """If set, epsilon is multiplied by this per episode, and `epsilon_steps` is ignored."""

    def check_actions(self, space: Space) -> None:
        check_discrete_actions(self.name, space)

    def get_epsilon(self, env_steps: int, episodes: int) -> float:
        if self.epsilon_episode_factor is not None:
            return max(self.epsilon_start * self.epsilon_episode_factor**episodes, self.epsilon_end)
        progress = min(env_steps / self.epsilon_steps, 1.0)
        return self.epsilon_start + progress * (self.epsilon_end - self.epsilon_start)
