"""The base RLModule of DQN and DDPG."""

import pkgutil
from functools import cached_property

import numpy as np
from torch import nn

from wayout.algos.nn.networks import NetworkRole, get_weights
from wayout.algos.nn.update_compilation import TracedFunction
from wayout.algos.off_policy.policy import GreedyPolicy
from wayout.algos.rllib.rl_module import BaseRLModule


class OffPolicyModule(BaseRLModule):
    def _build_networks(self, role: NetworkRole) -> dict[str, nn.Module]:
        build_networks = pkgutil.resolve_name(self.settings.networks_name)
        return build_networks(self.settings, self.observation_codec, self.action_codec, role)

    def export_policy(self) -> GreedyPolicy:
        spaces = self.observation_space, self.action_space
        version = self.observation_codec.version
        return GreedyPolicy(self.settings, *spaces, get_weights(self), self.task_model, version)

    def compute_greedy_actions(self, observations: np.ndarray) -> np.ndarray:
        """Returns encoded actions for encoded `observations`. It is traced once per batch size."""
        if self.settings.encoder:  # tracing would freeze its control flow
            return self.policy.act(observations)
        return self._select_actions(len(observations), inputs=[observations])["actions"].numpy()

    @cached_property
    def _select_actions(self) -> TracedFunction:
        return TracedFunction(
            lambda _, observations: {"actions": self.policy.select_actions(observations)}
        )

    def compute_exploratory_actions(
        self, observations: np.ndarray, exploration: float | None, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns encoded actions with `exploration`, or uniformly random ones if it is None."""
        raise NotImplementedError
