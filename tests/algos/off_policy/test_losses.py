import copy

import pytest
import torch

from wayout.algos.nn.adam import Adam
from wayout.algos.nn.networks import MLP
from wayout.algos.off_policy.losses import (
    compute_actor_loss,
    compute_greedy_value,
    compute_td_loss,
    compute_td_target,
    smooth_actions,
)


def make_column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


def test_td_target_adds_discounted_next_value():
    assert compute_td_target(
        make_column(1, 2), make_column(0.5, 0), make_column(10, 10)
    ).tolist() == [[6], [2]]


def test_double_q_uses_the_online_argmax():
    target, online = torch.tensor([[1.0, 5.0, 3.0]]), torch.tensor([[0.0, 1.0, 2.0]])
    assert (compute_greedy_value(target).item(), compute_greedy_value(target, online).item()) == (
        5,
        3,
    )


@pytest.mark.parametrize(
    ("weights", "huber", "expected_loss"),
    [(None, False, 4.625), (None, True, 1.3125), (make_column(1, 0.5), False, 2.375)],
)
def test_td_loss(weights, huber, expected_loss):
    assert (
        compute_td_loss(make_column(0.5, 3), make_column(0, 0), weights, huber).item()
        == expected_loss
    )


def test_smoothing_clips_the_noise_and_then_the_action():
    assert smooth_actions(make_column(0, 0.75), make_column(-2, 0.5), 0.5).tolist() == [[-0.5], [1]]


def test_actor_loss_is_negative_value_plus_saturation_penalty():
    assert compute_actor_loss(make_column(1, 3), make_column(2, 0), 0).item() == -2
    assert compute_actor_loss(make_column(1, 3), make_column(2, 0), 0.25).item() == -1.5


@pytest.mark.parametrize("clip", [None, 0.1])
def test_adam_matches_torch_optim(clip):
    torch.manual_seed(0)
    network, inputs = MLP([3, 8, 2]), torch.randn(16, 3)
    reference_network = copy.deepcopy(network)
    adam, reference = (
        Adam(network.parameters(), 0.01, clip),
        torch.optim.Adam(reference_network.parameters(), 0.01),
    )
    for _ in range(10):
        adam.minimize(network(inputs).square().sum())
        reference.zero_grad()
        reference_network(inputs).square().sum().backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(reference_network.parameters(), clip)
        reference.step()
    torch.testing.assert_close(network.state_dict(), reference_network.state_dict())
