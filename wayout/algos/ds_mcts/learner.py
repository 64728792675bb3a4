"""Trains each of the searcher's networks on its own samples, optimizer and schedule."""

import math
from statistics import fmean
from typing import Any

from torch import Tensor

from wayout.algos.ds_mcts.replay_buffer import SearchReplayBuffer
from wayout.algos.ds_mcts.searcher import make_searcher
from wayout.algos.ds_mcts.settings import DSMCTSSettings
from wayout.algos.nn.adam import Adam
from wayout.algos.nn.update_compilation import TracedFunction
from wayout.algos.rllib.learner import BaseLearner


class DSMCTSLearner(BaseLearner):
    settings: DSMCTSSettings
    replay: SearchReplayBuffer

    def _build_optimizers(self) -> dict[str, Adam]:
        self._searcher = make_searcher(self.settings, self.config.task_model)
        self._schedules = self._searcher.get_training_schedules()
        self.replay = SearchReplayBuffer(self.settings.replay_size)
        self._run_gradient_step = TracedFunction(self._compute_gradient_step, self.device)
        self._phase_counts = dict.fromkeys(self.networks.policy, 0)
        return {
            name: Adam(network.parameters(), self._schedules[name].lr, None)
            for name, network in self.networks.policy.items()
        }

    def _run_updates(self, env_steps: int, new_steps: int, episodes: int) -> dict[str, float]:
        losses = {}
        for name, added_count in self.replay.added_counts.items():
            interval, batch_size, _, replay_ratio, _ = self._schedules[name]
            new_phase_count = added_count // interval - self._phase_counts[name]
            self._phase_counts[name] += new_phase_count
            update_count = new_phase_count * math.ceil(replay_ratio * interval / batch_size)
            if update_count := min(update_count, self.settings.most_updates or update_count):
                losses[f"{name}_loss"] = fmean(
                    self._train_on_batch(name, batch_size) for _ in range(update_count)
                )
        return dict(sorted(losses.items()))

    def _train_on_batch(self, name: str, batch_size: int) -> float:
        columns = self._searcher.prepare_batch(name, self.replay.sample(name, batch_size, self.rng))
        return self._run_gradient_step(name, inputs=columns)["loss"].item()

    def _compute_gradient_step(self, name: str, *columns: Tensor) -> dict[str, Tensor]:
        *inputs, labels = columns
        predictions = self.networks.policy[name].forward(*inputs)
        loss = self._schedules[name].loss_function(predictions, labels)
        self.optimizers[name].minimize(loss)
        return {"loss": loss}

    def get_training_state(self) -> dict[str, Any]:
        return super().get_training_state() | {"trainings": dict(self._phase_counts)}

    def restore_training_state(self, state: dict[str, Any]) -> None:
        super().restore_training_state(state)
        self._phase_counts = dict(state["trainings"])
