"""DQN's Q-network."""

import copy

from torch import Tensor, nn

from wayout.algos.core.preprocessing import ActionCodec, ObservationCodec
from wayout.algos.dqn.settings import DQNSettings
from wayout.algos.nn.encoders import build_encoder
from wayout.algos.nn.networks import NetworkRole, PolicyNetwork


class QNetwork(PolicyNetwork):
    def __init__(
        self, settings: DQNSettings, observation_codec: ObservationCodec, action_codec: ActionCodec
    ) -> None:
        encoder = build_encoder(settings, observation_codec)
        output_size = action_codec.size + settings.dueling
        sizes = [(encoder or observation_codec).size, *settings.hidden, output_size]
        super().__init__(sizes, settings.layer_norm, observation_codec.is_index and not encoder)
        # Stored weights name the encoder `convolutions`.
        self.dueling, self.convolutions = settings.dueling, encoder

    def forward(self, observations: Tensor) -> Tensor:
        outputs = super().forward(
            self.convolutions.forward(observations) if self.convolutions else observations
        )
        if not self.dueling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - advantages.mean(1, keepdim=True)

    def select_actions(self, observations: Tensor) -> Tensor:
        return self.forward(observations).argmax(1, keepdim=True)


def build_networks(
    settings: DQNSettings,
    observation_codec: ObservationCodec,
    action_codec: ActionCodec,
    role: NetworkRole,
) -> dict[str, nn.Module]:
    """Returns the networks that `role` needs, by their names in stored weights."""
    policy = QNetwork(settings, observation_codec, action_codec)
    if role != "learner":
        return {"policy": policy}
    return {"policy": policy, "target": copy.deepcopy(policy).requires_grad_(False)}
