"""The base Algorithm of DQN and DDPG, whose checkpoints record their preprocessing version."""

from typing import Any

from wayout.algos.core.preprocessing import ObservationCodec
from wayout.algos.rllib.algorithm import BaseAlgorithm


class OffPolicyAlgorithm(BaseAlgorithm):
    def get_training_state(self) -> dict[str, Any]:
        version = self.config.preprocessing_version
        return super().get_training_state() | {"preprocessing_version": version}

    def restore_training_state(self, state: dict[str, Any]) -> None:
        """Rebuilds the learner and runners if `state` was trained on other preprocessing."""
        version = state.get("preprocessing_version", 1)
        codec = self.learner.networks.observation_codec
        if ObservationCodec(codec.space, self.settings, version).fields != codec.fields:
            config = self.config.copy(copy_frozen=False)
            config.preprocessing_version = version
            self.cleanup()
            self._build_components(config.resolve())
        super().restore_training_state(state)
