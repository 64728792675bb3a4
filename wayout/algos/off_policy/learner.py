"""The base Learner of DQN and DDPG, which runs many updates from replay in each call."""

from typing import Any

import numpy as np
from torch import Tensor

from wayout.algos.nn.networks import seed_torch
from wayout.algos.off_policy.replay_buffer import ReplayBatch, ReplayBuffer
from wayout.algos.off_policy.settings import OffPolicySettings
from wayout.algos.rllib.learner import BaseLearner


class OffPolicyLearner(BaseLearner):
    settings: OffPolicySettings
    replay: ReplayBuffer

    def configure_optimizers(self) -> None:
        super().configure_optimizers()
        self.update_count = 0
        self.target_sync_count = 0
        observations = self.networks.observation_codec.make_zero_row()[None]
        action_row = self.networks.compute_exploratory_actions(observations, None, self.rng)[0]
        frame_count = self.settings.get_frame_count(self.networks.observation_codec)
        self.replay = ReplayBuffer(
            self.settings, observations[0], action_row, self.config.run_seed, frame_count
        )
        self.batch = ReplayBatch._make(
            tensor if tensor is None else tensor.to(self.device) for tensor in self.replay.batch
        )
        """The current update's transitions. Traced updates read these tensors in place."""

    def _run_update(self, episodes: int) -> dict[str, Tensor]:
        """Runs one update on `self.batch`. Returns its losses, `q_values` and `td_target`."""
        raise NotImplementedError

    def _run_updates(self, env_steps: int, new_steps: int, episodes: int) -> dict[str, float]:
        if not self.settings.encoder:
            return self._run_scheduled_updates(env_steps, new_steps, episodes)
        # A user's encoder may draw from torch's generator, for dropout. `rng` is checkpointed.
        with seed_torch(int(self.rng.integers(2**63)), self.device):
            return self._run_scheduled_updates(env_steps, new_steps, episodes)

    def _run_scheduled_updates(
        self, env_steps: int, new_steps: int, episodes: int
    ) -> dict[str, float]:
        """Runs the updates for the last `new_steps` env steps; returns the last one's losses."""
        settings = self.settings
        previous_count = self._get_scheduled_update_count(env_steps - new_steps)
        if not (update_count := self._get_scheduled_update_count(env_steps) - previous_count):
            return {}
        outputs: dict[str, Tensor] = {}
        is_on_cpu = self.device.type == "cpu"
        for _ in range(update_count):
            sampled = self.replay.sample()
            for device_tensor, tensor in () if is_on_cpu else zip(self.batch, sampled, strict=True):
                if device_tensor is not None and tensor is not None:
                    device_tensor.copy_(tensor)
            self.update_count += 1
            outputs |= self._run_update(episodes)
            if settings.prioritised:
                td_errors = (outputs["q_values"] - outputs["td_target"]).cpu().numpy()
                if not np.isfinite(td_errors).all():
                    break
                self.replay.update_priorities(td_errors)
        del outputs["td_target"]
        mean_q = outputs.pop("q_values").sum().item() / settings.batch_size
        return {name: loss.item() for name, loss in outputs.items()} | {"mean_q": mean_q}

    def _get_scheduled_update_count(self, env_steps: int) -> int:
        learning_steps = max(env_steps - self.settings.learning_starts, 0)
        return int(learning_steps / self.settings.steps_per_update)

    def get_training_state(self) -> dict[str, Any]:
        return super().get_training_state() | {
            "updates": self.update_count,
            "target_syncs": self.target_sync_count,
        }

    def restore_training_state(self, state: dict[str, Any]) -> None:
        super().restore_training_state(state)
        self.update_count, self.target_sync_count = state["updates"], state["target_syncs"]
