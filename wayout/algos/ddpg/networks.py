"""DDPG's actor and critics."""

import copy

import torch
from torch import Tensor, nn

from wayout.algos.core.preprocessing import ActionCodec, ObservationCodec
from wayout.algos.ddpg.settings import DDPGSettings
from wayout.algos.nn.encoders import build_encoder
from wayout.algos.nn.networks import MLP, NetworkRole, PolicyNetwork


class Actor(PolicyNetwork):
    """`forward` returns the actions before tanh."""

    def __init__(
        self, settings: DDPGSettings, observation_codec: ObservationCodec, action_codec: ActionCodec
    ) -> None:
        encoder = build_encoder(settings, observation_codec)
        hidden = settings.actor_hidden or settings.hidden
        sizes = [(encoder or observation_codec).size, *hidden, action_codec.size]
        super().__init__(sizes, settings.layer_norm, observation_codec.is_index and not encoder)
        self.encoder = encoder

    def forward(self, observations: Tensor) -> Tensor:
        return super().forward(self.encoder.forward(observations) if self.encoder else observations)

    def select_actions(self, observations: Tensor) -> Tensor:
        return self.forward(observations).tanh()


class Critic(MLP):
    """Each critic has its own encoder, which the actor's loss does not train."""

    def __init__(
        self, settings: DDPGSettings, observation_codec: ObservationCodec, action_codec: ActionCodec
    ) -> None:
        encoder = build_encoder(settings, observation_codec)
        sizes = [(encoder or observation_codec).size + action_codec.size, *settings.hidden, 1]
        super().__init__(sizes, settings.layer_norm)
        self.encoder = encoder
        self._one_hot_size = observation_codec.size if observation_codec.is_index else 0

    def compute_q_values(self, observations: Tensor, actions: Tensor) -> Tensor:
        if self.encoder:
            observations = self.encoder.forward(observations)
        elif self._one_hot_size:
            zeros = actions.new_zeros((len(observations), self._one_hot_size))
            observations = zeros.scatter_(1, observations, 1.0)
        return self.forward(torch.cat((observations, actions), 1))


def build_networks(
    settings: DDPGSettings,
    observation_codec: ObservationCodec,
    action_codec: ActionCodec,
    role: NetworkRole,
) -> dict[str, nn.Module]:
    """Returns the networks that `role` needs, by their names in stored weights."""
    networks: dict[str, nn.Module] = {"policy": Actor(settings, observation_codec, action_codec)}
    if role != "runner":  # a saved policy keeps the first critic, for its value estimates
        critic_count = 2 if settings.twin_critics and role == "learner" else 1
        critics = (Critic(settings, observation_codec, action_codec) for _ in range(critic_count))
        networks["critics"] = nn.ModuleList(critics)
    if role == "learner":
        for name, network in list(networks.items()):
            networks[f"target_{name}"] = copy.deepcopy(network).requires_grad_(False)
    return networks
