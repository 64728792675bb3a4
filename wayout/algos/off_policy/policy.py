"""The trained policy of DQN and DDPG: plain torch, with no Ray."""

import pkgutil
from functools import partial
from typing import Any, Self, cast

import numpy as np
import torch
from gymnasium import Space

from wayout.algos.core.observation_fields import PREPROCESSING_VERSION
from wayout.algos.core.onnx_graphs import OnboardExport, OnnxGraph, build_action_graph
from wayout.algos.core.policy import SavedPolicy
from wayout.algos.core.preprocessing import ActionCodec, ObservationCodec
from wayout.algos.nn.networks import PolicyNetwork, get_weights, restore_networks
from wayout.algos.nn.user_encoder import UserEncoder
from wayout.algos.off_policy.settings import OffPolicySettings
from wayout.common.errors import InputError
from wayout.envs.core.config import TaskSettings
from wayout.envs.core.task_info import TaskInfo


class GreedyPolicy(SavedPolicy[OffPolicySettings]):
    """Acts without exploration. `task_model` is what the `memory` wrapper knows of the task."""

    plot_functions = ("wayout.algos.off_policy.plots:draw_value_map",)

    def __init__(
        self,
        settings: OffPolicySettings,
        observation_space: Space,
        action_space: Space,
        weights: dict[str, np.ndarray],
        task_model: object = None,
        preprocessing_version: int = PREPROCESSING_VERSION,
    ) -> None:
        super().__init__(settings, observation_space, action_space)
        self.wrapper = settings.make_wrapper(observation_space, task_model)
        self.accepts_infinity = self.wrapper is None
        if self.wrapper:
            self.inputs_description = self.wrapper.inputs_description
        input_space = self.wrapper.space if self.wrapper else observation_space
        self.observation_codec = ObservationCodec(input_space, settings, preprocessing_version)
        self.action_codec = ActionCodec(action_space)
        build_networks = pkgutil.resolve_name(settings.networks_name)
        arguments = settings, self.observation_codec, self.action_codec, "policy"
        self._networks = restore_networks(partial(build_networks, *arguments), weights)
        self.network = cast(PolicyNetwork, self._networks.policy)

    @property
    def is_memoryless(self) -> bool:
        return self.wrapper is None

    def set_task_info(self, task_info: TaskInfo) -> None:
        if self.wrapper:
            task_info.check_observation_layout(f"memory: {self.settings.memory}")
            task_model = self.wrapper.transfer_task_model(task_info)
            if self.wrapper.adapts_to_observation_space:
                self.observation_space = task_info.observation_space
            self.wrapper = self.settings.make_wrapper(self.observation_space, task_model)

    def get_weights(self) -> dict[str, np.ndarray]:
        return get_weights(self._networks)

    def get_state(self) -> dict[str, Any]:
        state = super().get_state() | {"preprocessing_version": self.observation_codec.version}
        return state | (self.wrapper.serialize_task_model() if self.wrapper else {})

    @classmethod
    def from_state(cls, settings: OffPolicySettings, state: dict[str, Any], *_: Any) -> Self:
        task_model = settings.get_wrapper_class().deserialize_task_model(state)
        version = state.get("preprocessing_version", 1)
        return super().from_state(settings, state, task_model, version)

    def reset_envs(self, env_indices: np.ndarray) -> None:
        if self.wrapper:
            self.wrapper.reset(env_indices)

    def _make_single_batch(self, observation: Any) -> Any:
        if not (self.wrapper and self.wrapper.adapts_to_observation_space):
            return super()._make_single_batch(observation)
        self.wrapper.check_observation(values := np.asarray(observation, np.float32))
        return values[None]

    def act_batch(self, observations: Any, env_indices: np.ndarray) -> np.ndarray:
        if wrapper := self.wrapper:
            observations = wrapper.transform_observations(observations, env_indices)
        encoded_actions = self.network.act(self.observation_codec.encode(observations))
        actions = self.action_codec.decode(encoded_actions)
        return wrapper.filter_actions(actions, env_indices) if wrapper else actions

    def estimate_values(self, observations: Any) -> np.ndarray:
        """Returns the expected return from each observation of a batch, with any shaping."""
        inputs = torch.from_numpy(self.observation_codec.encode(observations))
        if "critics" in self._networks:
            critic: Any = cast(torch.nn.ModuleList, self._networks.critics)[0]
            q_values = critic.compute_q_values(inputs, self.network.select_actions(inputs))
        else:
            q_values = self.network(inputs)
        return q_values.amax(1).numpy() / self.settings.reward_scale

    def get_onboard_export(self, task: TaskSettings) -> OnboardExport | None:
        settings = self.wrapper.get_onboard_settings(task) if self.wrapper else None
        return OnboardExport(self._build_network_graph(task), settings) if settings else None

    def get_onnx_graph(self, task: TaskSettings) -> OnnxGraph:
        if self.wrapper and self.wrapper.get_onboard_settings(task):
            raise InputError(
                "its network reads features that are computed from consecutive scans, which have "
                "no ONNX form; --ros2 DIR exports the network together with that code"
            )
        if self.wrapper:
            raise InputError(
                f"its network reads the features that memory: {self.settings.memory} computes "
                "from an episode, which have no ONNX form; run it with wayout.load_policy, or as "
                "an MLflow model"
            )
        return self._build_network_graph(task)

    def _build_network_graph(self, task: TaskSettings) -> OnnxGraph:
        for module in self.network.modules():
            if isinstance(module, UserEncoder):
                module.check_traceable()
        codecs = self.observation_codec, self.action_codec
        return build_action_graph(self.network, self.network.select_actions, *codecs, task)
