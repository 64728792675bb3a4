"""The update of DQN (Mnih et al., 2015)."""

import torch
from torch import Tensor

from wayout.algos.dqn.settings import DQNSettings
from wayout.algos.nn.adam import Adam
from wayout.algos.nn.networks import copy_buffers, flatten_parameters
from wayout.algos.nn.update_compilation import TracedFunction
from wayout.algos.off_policy.learner import OffPolicyLearner
from wayout.algos.off_policy.losses import compute_greedy_value, compute_td_loss, compute_td_target


class DQNLearner(OffPolicyLearner):
    settings: DQNSettings

    def _build_optimizers(self) -> dict[str, Adam]:
        self._online, self._target = self.networks.policy, self.networks.target
        self._target_parameters = flatten_parameters(self._target.parameters())
        self._run_gradient_step = TracedFunction(
            self._compute_gradient_step, is_eager=bool(self.settings.encoder)
        )
        return {"q": Adam(self._online.parameters(), self.settings.lr, self.settings.grad_clip)}

    def _run_update(self, episodes: int) -> dict[str, Tensor]:
        elapsed = episodes if self.settings.target_unit == "episodes" else self.update_count
        if elapsed // self.settings.target_every != self.target_sync_count:
            self.target_sync_count = elapsed // self.settings.target_every
            self._target_parameters.copy_(self.optimizers["q"].values)
            copy_buffers(self._online, self._target)
        return self._run_gradient_step()

    def _compute_gradient_step(self) -> dict[str, Tensor]:
        settings, batch, online, target = self.settings, self.batch, self._online, self._target
        with torch.no_grad():
            online_q_values = online.forward(batch.next_observations) if settings.double else None
            next_q_values = compute_greedy_value(
                target.forward(batch.next_observations), online_q_values
            )
            td_target = compute_td_target(batch.returns, batch.discounts, next_q_values)
        q_values = online.forward(batch.observations).gather(1, batch.actions)
        loss = compute_td_loss(q_values, td_target, batch.weights, huber=settings.loss == "huber")
        self.optimizers["q"].minimize(loss)
        return {"q_loss": loss, "q_values": q_values, "td_target": td_target}
