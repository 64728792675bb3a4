"""The RLModule around an algorithm's plain networks."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import torch
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from wayout.algos.core.policy import SavedPolicy
from wayout.algos.core.preprocessing import ActionCodec, ObservationCodec
from wayout.algos.nn.networks import (
    NetworkRole,
    get_named_tensors,
    get_weights,
    load_weights,
    seed_torch,
)
from wayout.algos.rllib.inference import PolicyInference
from wayout.common.errors import InputError


class BaseRLModule(TorchRLModule):
    """Holds an algorithm's networks. `forward_inference` gives the exported policy's actions."""

    inference_networks: tuple[str, ...] = ("policy",)
    """The networks that a runner's copy has."""
    policy: Any

    def setup(self) -> None:
        self.settings = self.model_config["settings"]
        self.task_model = self.model_config["task_model"]
        self.wrapper = self.settings.make_wrapper(self.observation_space, self.task_model)
        network_space = self.wrapper.space if self.wrapper else self.observation_space
        version = self.model_config["preprocessing_version"]
        self.observation_codec = ObservationCodec(network_space, self.settings, version)
        self.action_codec = ActionCodec(self.action_space)
        self._role: NetworkRole = "policy" if self.inference_only else "learner"
        if self.model_config.get("is_runner"):
            self._role = "runner"
        with seed_torch(self.model_config["seed"]):
            networks = self._build_networks(self._role)
        for name, network in networks.items():
            self.add_module(name, network)
        self._exported: tuple[SavedPolicy, list[torch.Tensor]] | None = None

    def _build_networks(self, role: NetworkRole) -> dict[str, nn.Module]:
        raise NotImplementedError

    def export_policy(self) -> SavedPolicy:
        """Returns a greedy policy with a copy of the current weights."""
        raise NotImplementedError

    def initialize_from(self, weights: Mapping[str, np.ndarray]) -> list[str]:
        """Implements `TrainableAlgorithm.initialize_from`.

        Weights of the type int16 are tables of one floor plan's cells, so they are not copied.
        """
        new_weights, unmatched_names = get_weights(self), []
        for name, initial_values in new_weights.items():
            online_name = re.sub(r"^target\.", "policy.", name).removeprefix("target_")
            # A policy with only this one network stores its weights without the prefix.
            values = weights.get(online_name, weights.get(online_name.removeprefix("policy.")))
            if values is not None and values.shape == initial_values.shape and values.dtype != "i2":
                new_weights[name] = values
            elif name == online_name:
                unmatched_names.append(name)
        load_weights(self, new_weights)
        return unmatched_names

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, np.ndarray]:
        return get_weights(self)  # RLlib's would return views of the parameters

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Loads the weights in `state`. Only the learner's module accepts a subset."""
        weights = {
            name: np.asarray(state[name]) for name in get_named_tensors(self) if name in state
        }
        load_weights(self, weights if self.inference_only else get_weights(self) | weights)

    def get_initial_state(self) -> dict[str, np.ndarray]:
        return self._inference.get_initial_state()

    def _forward_inference(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return self._inference.compute_outputs(batch)

    def _forward(self, batch: dict[str, Any], **_: Any) -> NoReturn:
        raise InputError("forward_exploration and forward_train are not supported")

    @cached_property
    def _inference(self) -> PolicyInference:
        if self._role == "runner":
            raise InputError("a runner's module only samples; use the algorithm's get_module()")
        return PolicyInference(self._get_current_policy)

    def _get_current_policy(self) -> SavedPolicy:
        """Returns the exported policy, which is cached until a weight changes."""
        # Traced updates write in place and bypass torch's version counters, so values are compared.
        tensors = get_named_tensors(self).values()
        if not self._exported or not all(map(torch.equal, tensors, self._exported[1], strict=True)):
            self._exported = self.export_policy(), [tensor.detach().clone() for tensor in tensors]
        return self._exported[0]
