"""The saved policy of a built-in RLlib algorithm: weight arrays for a newly built RLModule."""

from typing import Any, Self

import numpy as np
import torch
from gymnasium import Space, spaces
from ray.rllib.core import DEFAULT_MODULE_ID, Columns

from wayout.algos.core.policy import SavedPolicy
from wayout.algos.core.preprocessing import ActionCodec, ObservationCodec
from wayout.algos.rllib_builtin.config import build_builtin_config
from wayout.algos.rllib_builtin.settings import BuiltinSettings


class BuiltinCodec:
    """Converts to RLlib's defaults: flat float observations; actions from 0 or in [-1, 1]."""

    def __init__(
        self, settings: BuiltinSettings, observation_space: Space, action_space: Space, version: int
    ) -> None:
        self._observation_codec = ObservationCodec(observation_space, settings, version)
        self._action_codec = ActionCodec(action_space)
        self.version, self.fields = version, self._observation_codec.fields
        self.observation_space = spaces.Box(-np.inf, np.inf, (self._observation_codec.size,))
        size, choice_counts = self._action_codec.size, self._action_codec.choice_counts
        # PPO has one distribution per element; Q-learning needs one value per combination.
        self.is_factorized = settings.name == "rllib:PPO" and len(choice_counts) > 1
        self.action_space: Space
        if self.is_factorized:
            self.action_space = spaces.MultiDiscrete(choice_counts)
        elif choice_counts:
            self.action_space = spaces.Discrete(size)
        else:
            self.action_space = spaces.Box(-1, 1, (size,))

    def encode(self, observations: Any) -> np.ndarray:
        encoded = self._observation_codec.encode(observations)
        if self._observation_codec.is_index:
            return (encoded == np.arange(self._observation_codec.size)).astype(np.float32)
        return encoded

    def decode(self, actions: np.ndarray) -> np.ndarray:
        codec, rows = self._action_codec, actions.reshape(len(actions), -1)
        return codec.decode_choices(rows) if self.is_factorized else codec.decode(rows)


class BuiltinPolicy(SavedPolicy[BuiltinSettings]):
    accepts_infinity = True

    def __init__(
        self,
        settings: BuiltinSettings,
        observation_space: Space,
        action_space: Space,
        weights: dict[str, np.ndarray],
        preprocessing_version: int,
    ) -> None:
        super().__init__(settings, observation_space, action_space)
        self._weights = {name: np.array(values) for name, values in weights.items()}
        codec = BuiltinCodec(settings, observation_space, action_space, preprocessing_version)
        self._codec = codec
        module_spaces = {DEFAULT_MODULE_ID: (codec.observation_space, codec.action_space)}
        with torch.random.fork_rng(devices=[]):
            spec = build_builtin_config(settings).get_rl_module_spec(
                spaces=module_spaces, inference_only=True
            )
            self._module = spec.build()
        self._module.set_state(self._weights)

    @property
    def is_memoryless(self) -> bool:
        return True

    def act_batch(self, observations: Any, env_indices: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            encoded = torch.from_numpy(self._codec.encode(observations))
            outputs = self._module.forward_inference({Columns.OBS: encoded})
            if (actions := outputs.get(Columns.ACTIONS)) is None:
                distribution_class = self._module.get_inference_action_dist_cls()
                distribution = distribution_class.from_logits(outputs[Columns.ACTION_DIST_INPUTS])
                actions = distribution.to_deterministic().sample()
        return self._codec.decode(actions.numpy())

    def get_weights(self) -> dict[str, np.ndarray]:
        return self._weights

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"preprocessing_version": self._codec.version}

    @classmethod
    def from_state(cls, settings: BuiltinSettings, state: dict[str, Any], *_: Any) -> Self:
        return super().from_state(settings, state, state.get("preprocessing_version", 1))
