"""Losses as pure functions. Per-sample values are columns of the shape [batch, 1]."""

import torch
from torch import Tensor
from torch.nn import functional


def compute_td_target(returns: Tensor, discounts: Tensor, next_q_values: Tensor) -> Tensor:
    """Returns the n-step target. `discounts` is 0 after a termination, and otherwise gamma^n."""
    return torch.addcmul(returns, discounts, next_q_values)


def compute_greedy_value(target_q: Tensor, online_q: Tensor | None = None) -> Tensor:
    """Returns the maximum of `target_q` [batch, actions] (Mnih et al., 2015) or, for double
    Q-learning, its value at the argmax of `online_q` (van Hasselt et al., 2016)."""
    if online_q is None:
        return target_q.amax(1, keepdim=True)
    return target_q.gather(1, online_q.argmax(1, keepdim=True))


def compute_td_loss(
    q_values: Tensor, td_target: Tensor, weights: Tensor | None, huber: bool = False
) -> Tensor:
    """Returns the mean squared or Huber error, with importance `weights` (Schaul et al., 2016)."""
    loss_function = functional.huber_loss if huber else functional.mse_loss
    if weights is None:
        return loss_function(q_values, td_target)
    return (weights * loss_function(q_values, td_target, reduction="none")).mean()


def smooth_actions(actions: Tensor, noise: Tensor, noise_clip: float) -> Tensor:
    """Target policy smoothing (Fujimoto et al., 2018)."""
    return (actions + noise.clamp(-noise_clip, noise_clip)).clamp(-1, 1)


def compute_actor_loss(
    q_values: Tensor, pre_activations: Tensor, saturation_penalty: float
) -> Tensor:
    """Returns the negated deterministic policy gradient objective (Lillicrap et al., 2016),
    plus `saturation_penalty` times the mean square of the actor's outputs before tanh."""
    if saturation_penalty:
        return saturation_penalty * pre_activations.square().mean() - q_values.mean()
    return -q_values.mean()
