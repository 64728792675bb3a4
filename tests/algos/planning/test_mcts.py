import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayout.algos.planning.mcts import NO_INDEX, ModelOutput, TreeSearch


def make_model(rewards, priors=(0.5, 0.5), outcome_probabilities=None):
    """`rewards` maps a node's path to the rewards of its actions."""

    def model(tree_indices, paths):
        node_rewards = [
            rewards[tuple(int(edge) for edge in path if edge != NO_INDEX)] for path in paths
        ]
        probabilities = (
            None
            if outcome_probabilities is None
            else np.array([outcome_probabilities] * len(paths), np.float32)
        )
        return ModelOutput(
            np.array([priors] * len(paths), np.float32),
            np.array(node_rewards, np.float32),
            probabilities,
        )

    return model


def run_search(
    model, num_simulations, max_depth, backup="mean", uct_weight=1.0, tree_count=1, **overrides
):
    settings = {"num_actions": 2, "discount": 0.5, "uct_weight": uct_weight} | overrides
    tree_search = TreeSearch(
        num_simulations=num_simulations, max_depth=max_depth, backup=backup, **settings
    )
    return tree_search.run(model, np.arange(tree_count))


@pytest.mark.parametrize(
    ("num_simulations", "expected_visits"), [(2, [1, 1]), (3, [2, 1]), (4, [3, 1]), (5, [3, 2])]
)
def test_uct_weighs_value_against_the_prior(num_simulations, expected_visits):
    # Action 1 earns 1 less, and overtakes once 1.5 sqrt(N) (0.8 / 2 - 0.2 / (1 + n)) > 1:
    # that is 0.64 at N = 2, 0.87 at N = 3, and 1.05 at N = 4.
    trees = run_search(
        make_model({(): [1, 0]}, priors=(0.2, 0.8)), num_simulations, 1, uct_weight=1.5
    )
    assert trees.action_visits[0, 0].tolist() == expected_visits
    assert trees.get_best_actions().tolist() == [0]


@pytest.mark.parametrize(
    ("backup", "expected_value"), [("mean", 2 + 0.5 * (0 + 4 + 2) / 3), ("best", 4)]
)
def test_values_are_backed_up(backup, expected_value):
    # Greedy selection: the root's two children, and then both children of the first.
    trees = run_search(
        make_model({(): [2, 1], (0,): [4, 2], (1,): [9, 9]}), 4, 2, backup, uct_weight=0.0
    )
    assert (trees.node_counts[0], trees.action_visits[0, 0].tolist()) == (5, [3, 1])
    assert trees.q_values[0, 0].tolist() == [expected_value, 1]


def test_outcomes_are_visited_and_weighted_by_probability():
    rewards = {(): [1], (0,): [8], (1,): [0]}
    model = make_model(rewards, priors=(1.0,), outcome_probabilities=[[0.25, 0.75]])
    trees = run_search(model, 40, 2, "best", num_actions=1, num_outcomes=2)
    assert trees.node_visits[0, trees.children_index[0, 0]].tolist() == [10, 30]
    assert trees.q_values[0, 0, 0] == 1 + 0.5 * 0.25 * 8


@given(st.integers(0, 999))
def test_exhaustive_search_finds_best_return_at_any_batch_size(seed):
    rng = np.random.default_rng(seed)
    paths = [path for length in range(3) for path in itertools.product((0, 1), repeat=length)]
    rewards = {path: rng.random(2) for path in paths}
    best_return = max(
        sum(0.5**step * rewards[path[:step]][path[step]] for step in range(3))
        for path in itertools.product((0, 1), repeat=3)
    )
    single_tree, batch = (
        run_search(make_model(rewards), 200, 3, "best", 50.0, tree_count) for tree_count in (1, 9)
    )
    assert batch.node_counts.tolist() == [15] * 9
    np.testing.assert_allclose(batch.node_values[:, 0], best_return, rtol=1e-5)
    assert single_tree.action_visits[0, 0].tolist() == batch.action_visits[0, 0].tolist()


def test_untried_actions_are_expanded_in_random_order():
    trees = run_search(make_model({(): [0, 0]}), 1, 1, tree_count=400)
    assert trees.action_visits[:, 0].sum(0).tolist() == pytest.approx([200, 200], abs=35)


def test_unexpanded_children_use_estimates_and_remaining_probability_terminates():
    def model(tree_indices, paths):
        ones = np.ones((len(paths), 1), np.float32)
        value_estimates = np.where(
            (paths[:, :1] == NO_INDEX)[..., None], np.float32([8, 4]), np.float32(0)
        )
        return ModelOutput(
            ones, -ones, np.tile(np.float32([0.5, 0.25]), (len(paths), 1)), value_estimates
        )

    values = [
        run_search(model, num_simulations, 2, "best", num_actions=1, num_outcomes=2).q_values[
            0, 0, 0
        ]
        for num_simulations in (1, 9)
    ]
    assert values == [-1 + 0.5 * (0.5 * 8 + 0.25 * 4), -1 + 0.5 * -0.75]
