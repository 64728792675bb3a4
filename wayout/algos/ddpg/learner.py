"""The update of DDPG (Lillicrap et al., 2016)."""

from functools import reduce

import numpy as np
import torch
from torch import Tensor

from wayout.algos.ddpg.settings import DDPGSettings
from wayout.algos.nn.adam import Adam
from wayout.algos.nn.networks import copy_buffers, flatten_parameters
from wayout.algos.nn.update_compilation import TracedFunction
from wayout.algos.off_policy.learner import OffPolicyLearner
from wayout.algos.off_policy.losses import (
    compute_actor_loss,
    compute_td_loss,
    compute_td_target,
    smooth_actions,
)


class DDPGLearner(OffPolicyLearner):
    settings: DDPGSettings

    def _build_optimizers(self) -> dict[str, Adam]:
        settings, networks = self.settings, self.networks
        self._actor, self._critics = networks.policy, list(networks.critics)
        self._target_actor = networks.target_policy
        self._target_critics = list(networks.target_critics)
        self._target_parameters = {
            "critic": flatten_parameters(networks.target_critics.parameters()),
            "actor": flatten_parameters(self._target_actor.parameters()),
        }
        self._run_gradient_step = TracedFunction(
            self._compute_gradient_step, self.device, is_eager=bool(settings.encoder)
        )
        actor_lr = settings.actor_lr or settings.lr
        return {
            "critic": Adam(networks.critics.parameters(), settings.lr, settings.grad_clip),
            "actor": Adam(self._actor.parameters(), actor_lr, settings.grad_clip),
        }

    def _run_update(self, episodes: int) -> dict[str, Tensor]:
        settings, noise = self.settings, []
        if settings.target_noise:
            samples = self.rng.standard_normal(self.batch.actions.shape, np.float32)
            noise.append(settings.target_noise * samples)
        return self._run_gradient_step(self.update_count % settings.policy_delay == 0, inputs=noise)

    def _compute_gradient_step(
        self, updates_actor: bool, noise: Tensor | None = None
    ) -> dict[str, Tensor]:
        settings, batch = self.settings, self.batch
        with torch.no_grad():
            next_actions = self._target_actor.select_actions(batch.next_observations)
            if noise is not None:
                next_actions = smooth_actions(next_actions, noise, settings.target_noise_clip)
            next_q_values = [
                critic.compute_q_values(batch.next_observations, next_actions)
                for critic in self._target_critics
            ]
            td_target = compute_td_target(
                batch.returns, batch.discounts, reduce(torch.minimum, next_q_values)
            )
        q_values = [
            critic.compute_q_values(batch.observations, batch.actions) for critic in self._critics
        ]
        critic_loss = reduce(
            torch.add, [compute_td_loss(q, td_target, batch.weights) for q in q_values]
        )
        self.optimizers["critic"].minimize(critic_loss)
        outputs = {"critic_loss": critic_loss, "q_values": q_values[0], "td_target": td_target}

        if updates_actor:
            pre_activations = self._actor.forward(batch.observations)
            policy_q_values = self._critics[0].compute_q_values(
                batch.observations, pre_activations.tanh()
            )
            outputs["actor_loss"] = compute_actor_loss(
                policy_q_values, pre_activations, settings.saturation_penalty
            )
            self.optimizers["actor"].minimize(outputs["actor_loss"])
            for name, target in self._target_parameters.items():
                target.lerp_(self.optimizers[name].values, settings.tau)
            copy_buffers(self._actor, self._target_actor)
            copy_buffers(self.networks.critics, self.networks.target_critics)
        return outputs
