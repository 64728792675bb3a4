"""The base Learner, which holds the replay buffer and samples its own batches."""

import copy
import math
from collections.abc import Collection
from typing import Any, NoReturn, Protocol

import numpy as np
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from wayout.algos.core.settings import BaseAlgorithmSettings
from wayout.algos.nn.adam import Adam
from wayout.algos.nn.networks import get_weights, load_weights
from wayout.algos.rllib.ray_patches import select_gpu_without_ray
from wayout.common.errors import InputError, RunError

# The part of `get_training_state` that RLlib has no component for: replay, counters and generator.
COMPONENT_TRAINING_STATE = "training_state"


class DivergedError(RunError):
    """A loss is NaN or infinite."""


class ReplayStorage(Protocol):
    def add(self, runner_index: int, batch: Any, /) -> None: ...
    def get_state(self) -> dict[str, Any]: ...
    def set_state(self, state: dict[str, Any]) -> None: ...


class BaseLearner(TorchLearner):
    replay: ReplayStorage
    settings: BaseAlgorithmSettings

    def build(self) -> None:
        with select_gpu_without_ray():
            super().build()

    def configure_optimizers(self) -> None:
        self.networks = self.module[DEFAULT_MODULE_ID]
        self.settings = self.networks.settings
        self.optimizers = self._build_optimizers()
        self.rng = np.random.default_rng([self.config.run_seed, 0])

    def _build_optimizers(self) -> dict[str, Adam]:
        raise NotImplementedError

    def _run_updates(self, env_steps: int, new_steps: int, episodes: int) -> dict[str, float]:
        raise NotImplementedError

    def update(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError("Learner.update is not supported: this learner samples its own batches")

    compute_loss_for_module = update

    def add_samples(self, runner_index: int, batch: Any) -> None:
        """Stores what a runner's `sample` returned."""
        self.replay.add(runner_index, batch)

    def learn(self, env_steps: int, new_steps: int, episodes: int) -> dict[str, float]:
        """Runs the updates that are due, and returns their losses.

        Args:
            env_steps: The number of env steps sampled so far.
            new_steps: How many of them were added since the last call.
            episodes: The number of episodes that have ended.
        """
        progress = min(env_steps / self.settings.lr_decay_steps, 1.0)
        for optimizer in self.optimizers.values():
            optimizer.scale_lr(1 + progress * (self.settings.lr_final_share - 1))
        losses = self._run_updates(env_steps, new_steps, episodes)
        for name, loss in losses.items():
            if not math.isfinite(loss):
                raise DivergedError(
                    f"the {name.replace('_', ' ')} is {loss} after {env_steps:,} env steps; "
                    "lower the learning rate, or scale down very large rewards or observations"
                )
        return losses

    def get_training_state(self) -> dict[str, Any]:
        return {
            "networks": get_weights(self.networks),
            "optimisers": self._get_optimizer_state(),
            "replay": self.replay.get_state(),
            "random": self.rng.bit_generator.state,
        }

    def restore_training_state(self, state: dict[str, Any]) -> None:
        load_weights(self.networks, state["networks"])
        self._set_optimizer_state(state["optimisers"])
        self.replay.set_state(state["replay"])
        self.rng.bit_generator.state = state["random"]

    def _get_optimizer_state(self) -> dict[str, Any]:
        return {name: optimizer.get_state() for name, optimizer in self.optimizers.items()}

    def _set_optimizer_state(self, state: dict[str, Any]) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.set_state(state[name])

    def _get_state_layout(self) -> dict[str, Any]:
        """Returns the values on which the meaning of the replay buffer's arrays depends."""
        names = {"replay_size", "envs_per_runner", "prioritised", "stacked_frames"}
        version = self.config.preprocessing_version
        return self.settings.model_dump(include=names) | {"preprocessing_version": version}

    def get_state(
        self,
        components: str | Collection[str] | None = None,
        *,
        not_components: str | Collection[str] | None = None,
        **kwargs: Any,
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self._check_component(COMPONENT_TRAINING_STATE, components, not_components):
            training_state = self.get_training_state()
            del training_state["networks"], training_state["optimisers"]
            training_state["layout"] = self._get_state_layout()
            state[COMPONENT_TRAINING_STATE] = copy.deepcopy(training_state)
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if not (training_state := state.get(COMPONENT_TRAINING_STATE)):
            super().set_state(state)
            return
        for name, value in self._get_state_layout().items():
            if (stored := training_state["layout"][name]) != value:
                raise InputError(
                    f"the state has {name}={stored}, not {value}; use from_checkpoint, or restore "
                    "only the component learner_group/learner/rl_module"
                )
        super().set_state(state)
        self.restore_training_state(self.get_training_state() | training_state)
