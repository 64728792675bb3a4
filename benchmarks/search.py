"""Decisions per second of Wayout's tree search and mctx's, with the same network and task."""

import time
from collections.abc import Callable

import numba
import numpy as np

NUM_ACTIONS, NUM_SIMULATIONS, MAX_DEPTH, DISCOUNT = 8, 200, 4, 0.9
LAYER_SIZES = [32, 128, 128, 1]
MEASUREMENT_SECONDS = 2
# A state is a vector, each action adds a fixed vector, and the network predicts a state's reward.
_rng = np.random.default_rng(0)
ACTION_VECTORS = _rng.standard_normal((NUM_ACTIONS, LAYER_SIZES[0]), np.float32)


def _build_network() -> object:
    import torch

    from wayout.algos.nn.networks import MLP

    torch.manual_seed(0)
    return MLP(LAYER_SIZES).requires_grad_(False)


def _measure_decision_rate(
    tree_count: int, select_actions: Callable[[np.ndarray], np.ndarray]
) -> float:
    select_actions(_rng.standard_normal((tree_count, LAYER_SIZES[0]), np.float32))  # JIT warm-up
    start_time, decision_count = time.perf_counter(), 0
    while time.perf_counter() - start_time < MEASUREMENT_SECONDS:
        decision_count += len(
            select_actions(_rng.standard_normal((tree_count, LAYER_SIZES[0]), np.float32))
        )
    return decision_count / (time.perf_counter() - start_time)


@numba.njit
def _compute_child_states(
    roots: np.ndarray, tree_indices: np.ndarray, paths: np.ndarray
) -> np.ndarray:
    states = np.empty((len(tree_indices), NUM_ACTIONS, roots.shape[1]), np.float32)
    for node, tree in enumerate(tree_indices):
        for feature in range(roots.shape[1]):
            state = roots[tree, feature]
            for action in paths[node]:
                state += ACTION_VECTORS[action, feature] * (action >= 0)
            for action in range(NUM_ACTIONS):
                states[node, action, feature] = state + ACTION_VECTORS[action, feature]
    return states.reshape(-1, roots.shape[1])


def measure_wayout(tree_count: int) -> float:
    import torch

    from wayout.algos.planning.mcts import ModelOutput, TreeSearch

    network = _build_network()
    search = TreeSearch(NUM_ACTIONS, NUM_SIMULATIONS, MAX_DEPTH, 2.0, DISCOUNT, "best")

    def select_actions(roots: np.ndarray) -> np.ndarray:
        def model(tree_indices: np.ndarray, paths: np.ndarray) -> ModelOutput:
            rewards = network.forward(
                torch.from_numpy(_compute_child_states(roots, tree_indices, paths))
            )
            rewards = rewards.numpy().reshape(-1, NUM_ACTIONS)
            return ModelOutput(np.full_like(rewards, 1 / NUM_ACTIONS), rewards)

        with torch.inference_mode():
            return search.run(model, np.arange(tree_count)).get_best_actions()

    return _measure_decision_rate(tree_count, select_actions)


def measure_mctx(tree_count: int) -> float:
    import jax
    import jax.numpy as jnp
    import mctx

    weights = [jnp.asarray(tensor.numpy()) for tensor in _build_network().parameters()]
    logits, zeros = jnp.zeros((tree_count, NUM_ACTIONS)), jnp.zeros(tree_count)

    def recurrent_fn(weights: list, _key: object, actions: object, states: object) -> tuple:
        states = states + jnp.asarray(ACTION_VECTORS)[actions]
        hidden = jax.nn.relu(
            jax.nn.relu(states @ weights[0] + weights[1]) @ weights[2] + weights[3]
        )
        rewards = (hidden @ weights[4].T + weights[5])[:, 0]
        return mctx.RecurrentFnOutput(
            reward=rewards, discount=zeros + DISCOUNT, prior_logits=logits, value=zeros
        ), states

    @jax.jit
    def select_actions(roots: object) -> object:
        root = mctx.RootFnOutput(prior_logits=logits, value=zeros, embedding=roots)
        key = jax.random.key(0)
        return mctx.muzero_policy(
            weights, key, root, recurrent_fn, NUM_SIMULATIONS, max_depth=MAX_DEPTH
        ).action

    return _measure_decision_rate(tree_count, lambda roots: np.asarray(select_actions(roots)))
