"""Batched Monte Carlo tree search. It is independent of the task: the model is a callback.

A node is identified by its path of edges from the root, where edge = action * num_outcomes +
outcome. Each tree is simulated until it reaches a node that the model has not evaluated. One model
call then evaluates those nodes of all trees, for every action at once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numba
import numpy as np

from wayout.envs.core.rng import sample_uniform

NO_INDEX = -1
# With this few trees pending, a model call's overhead dominates, so siblings are evaluated too.
MAX_TREES_FOR_PREFETCH = 4


class ModelOutput(NamedTuple):
    """The model's evaluation of a batch of nodes."""

    priors: np.ndarray  # [node, action]
    rewards: np.ndarray  # [node, action], expected over the outcomes
    # [node, action, outcome], or None for one outcome. The remainder to 1 ends the episode.
    outcome_probabilities: np.ndarray | None = None
    # [node, action, outcome]: each child's value until it is expanded, or None for 0.
    value_estimates: np.ndarray | None = None


type Model = Callable[[np.ndarray, np.ndarray], ModelOutput]
"""Takes each node's tree index [node] and path [node, max_depth - 1], padded with NO_INDEX."""
type SearchParameters = tuple[int, int, float, float, bool]
"""num_simulations, max_depth, uct_weight, discount, and whether the backup is the maximum."""
type NodeBatch = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Tree indices [node], node indices [node] and paths [node, max_depth - 1]."""


def make_root_paths(tree_indices: np.ndarray) -> np.ndarray:
    """Returns the empty paths [tree, 0] that identify the roots of `tree_indices`."""
    return np.empty((len(tree_indices), 0), np.int64)


class Trees(NamedTuple):
    """A batch of search trees. Node 0 is the root, and a simulation adds at most one node.

    The edge and action arrays of a node are uninitialized until `is_evaluated` is set.
    """

    node_counts: np.ndarray  # [tree]
    parents: np.ndarray  # [tree, node]
    edge_from_parent: np.ndarray  # [tree, node]
    node_visits: np.ndarray  # [tree, node]
    node_values: np.ndarray  # [tree, node]
    is_evaluated: np.ndarray  # [tree, node]
    children_index: np.ndarray  # [tree, node, edge]
    outcome_probabilities: np.ndarray  # [tree, node, edge]
    value_estimates: np.ndarray  # [tree, node, edge]
    priors: np.ndarray  # [tree, node, action]
    rewards: np.ndarray  # [tree, node, action]
    action_visits: np.ndarray  # [tree, node, action]
    q_values: np.ndarray  # [tree, node, action]: reward + discount * expected child value

    def get_best_actions(self) -> np.ndarray:
        """Returns the visited root action with the highest Q-value in each tree [tree]."""
        return np.where(self.action_visits[:, 0] > 0, self.q_values[:, 0], -np.inf).argmax(1)


@dataclass(frozen=True)
class TreeSearch:
    """UCT search with priors and chance outcomes. `uct_weight` scales the exploration term."""

    num_actions: int
    num_simulations: int
    max_depth: int
    uct_weight: float
    discount: float
    # A node's value is the visit-weighted mean of its Q-values ("mean") or their maximum ("best").
    backup: Literal["mean", "best"]
    num_outcomes: int = 1

    def run(self, model: Model, seeds: np.ndarray) -> Trees:
        """Builds one tree per seed. The seed orders the expansion of untried actions."""
        trees, rng_states = self._allocate_trees(len(seeds)), seeds.astype(np.uint64)
        parameters = (
            self.num_simulations,
            self.max_depth,
            self.uct_weight,
            self.discount,
            self.backup == "best",
        )
        tree_indices = np.arange(len(seeds))
        node_indices = np.zeros_like(tree_indices)
        paths = np.full((len(seeds), self.max_depth - 1), NO_INDEX)
        while len(tree_indices):
            priors, rewards, probabilities, estimates = model(tree_indices, paths)
            probabilities = (
                np.ones_like(priors)
                if probabilities is None
                else probabilities.reshape(len(tree_indices), -1)
            )
            estimates = (
                0 * probabilities if estimates is None else estimates.reshape(len(tree_indices), -1)
            )
            # Numba unboxes plain tuples several times faster than named tuples.
            evaluation = (
                tree_indices,
                node_indices,
                priors,
                rewards,
                probabilities,
                estimates,
            )
            tree_indices, node_indices, paths = _resume_search(
                tuple(trees), rng_states, parameters, evaluation
            )
        return trees

    def _allocate_trees(self, tree_count: int) -> Trees:
        node_shape = (tree_count, self.num_simulations + 1)
        edge_shape = (*node_shape, self.num_actions * self.num_outcomes)
        action_shape = (*node_shape, self.num_actions)
        return Trees(
            np.ones(tree_count, np.int32),
            np.full(node_shape, NO_INDEX, np.int32),
            np.full(node_shape, NO_INDEX, np.int32),
            np.zeros(node_shape, np.int32),
            np.zeros(node_shape, np.float32),
            np.zeros(node_shape, bool),
            np.empty(edge_shape, np.int32),
            np.empty(edge_shape, np.float32),
            np.empty(edge_shape, np.float32),
            np.empty(action_shape, np.float32),
            np.empty(action_shape, np.float32),
            np.empty(action_shape, np.int32),
            np.empty(action_shape, np.float32),
        )


@numba.njit(cache=True)
def _resume_search(
    arrays: tuple[np.ndarray, ...],
    rng_states: np.ndarray,
    parameters: SearchParameters,
    evaluation: tuple[np.ndarray, ...],
) -> NodeBatch:
    """Stores the model's `evaluation`, resumes every tree, and returns the next batch."""
    trees = Trees(*arrays)
    _store_evaluation(trees, parameters[3], *evaluation)
    pending_nodes = np.empty(len(rng_states), np.int64)
    for tree in range(len(rng_states)):
        pending_nodes[tree] = _run_simulations(trees, tree, rng_states, parameters)
    return _select_nodes_to_evaluate(trees, pending_nodes, parameters[1])


@numba.njit(cache=True)
def _store_evaluation(
    trees: Trees,
    discount: float,
    tree_indices: np.ndarray,
    node_indices: np.ndarray,
    priors: np.ndarray,
    rewards: np.ndarray,
    outcome_probabilities: np.ndarray,
    value_estimates: np.ndarray,
) -> None:
    num_outcomes = outcome_probabilities.shape[1] // priors.shape[1]
    for batch_index in range(len(tree_indices)):
        tree, node = tree_indices[batch_index], node_indices[batch_index]
        trees.is_evaluated[tree, node] = True
        for action in range(priors.shape[1]):
            trees.priors[tree, node, action] = priors[batch_index, action]
            trees.rewards[tree, node, action] = rewards[batch_index, action]
            trees.q_values[tree, node, action] = rewards[batch_index, action]
            trees.action_visits[tree, node, action] = 0
        for edge in range(outcome_probabilities.shape[1]):
            probability = outcome_probabilities[batch_index, edge]
            estimate = value_estimates[batch_index, edge]
            trees.children_index[tree, node, edge] = NO_INDEX
            trees.outcome_probabilities[tree, node, edge] = probability
            trees.value_estimates[tree, node, edge] = estimate
            trees.q_values[tree, node, edge // num_outcomes] += discount * probability * estimate


@numba.njit(cache=True)
def _select_nodes_to_evaluate(trees: Trees, pending_nodes: np.ndarray, max_depth: int) -> NodeBatch:
    """Returns the model's next batch, given each tree's pending node, or NO_INDEX if it is done."""
    prefetches_siblings = np.count_nonzero(pending_nodes != NO_INDEX) <= MAX_TREES_FOR_PREFETCH
    max_batch_size = len(pending_nodes) + MAX_TREES_FOR_PREFETCH * trees.children_index.shape[2]
    tree_indices = np.empty(max_batch_size, np.int64)
    node_indices = np.empty(max_batch_size, np.int64)
    batch_size = 0
    for tree, node in enumerate(pending_nodes):
        if node != NO_INDEX:
            for sibling in trees.children_index[tree, trees.parents[tree, node]]:
                is_prefetched = (
                    prefetches_siblings
                    and sibling != NO_INDEX
                    and not trees.is_evaluated[tree, sibling]
                )
                if sibling == node or is_prefetched:
                    tree_indices[batch_size] = tree
                    node_indices[batch_size] = sibling
                    batch_size = batch_size + 1
    paths = np.full((batch_size, max_depth - 1), NO_INDEX)
    for batch_index in range(batch_size):
        parents = trees.parents[tree_indices[batch_index]]
        edge_from_parent = trees.edge_from_parent[tree_indices[batch_index]]
        depth, node = 0, node_indices[batch_index]
        while node:
            depth, node = depth + 1, parents[node]
        node = node_indices[batch_index]
        while node:
            depth -= 1
            paths[batch_index, depth], node = edge_from_parent[node], parents[node]
    return tree_indices[:batch_size], node_indices[:batch_size], paths


@numba.njit(cache=True, error_model="numpy")
def _run_simulations(
    trees: Trees, tree: int, rng_states: np.ndarray, parameters: SearchParameters
) -> int:
    """Simulates `tree` until it reaches an unevaluated node, and returns that node.

    Returns NO_INDEX once all simulations are done.
    """
    num_simulations, max_depth, uct_weight, discount, uses_max_backup = parameters
    parents = trees.parents[tree]
    edge_from_parent = trees.edge_from_parent[tree]
    node_visits = trees.node_visits[tree]
    children_index = trees.children_index[tree]
    outcome_probabilities = trees.outcome_probabilities[tree]
    node_values = trees.node_values[tree]
    priors = trees.priors[tree]
    rewards = trees.rewards[tree]
    is_evaluated = trees.is_evaluated[tree]
    action_visits = trees.action_visits[tree]
    q_values = trees.q_values[tree]
    value_estimates = trees.value_estimates[tree]
    num_actions = action_visits.shape[1]
    num_outcomes = children_index.shape[1] // num_actions
    while node_visits[0] < num_simulations:
        node = 0
        for _ in range(max_depth):
            if not is_evaluated[node]:
                return node
            # Select: a random untried action, or else the best by UCT with the prior.
            untried_count, total_visits, min_q, max_q = 0, 0, np.inf, -np.inf
            for action in range(num_actions):
                untried_count = untried_count + (action_visits[node, action] == 0)
                total_visits = total_visits + action_visits[node, action]
                min_q = min(min_q, q_values[node, action])
                max_q = max(max_q, q_values[node, action])
            selected, best_score = 0, -np.inf
            if untried_count:
                skip_count = int(sample_uniform(rng_states, tree) * untried_count)
                while action_visits[node, selected] or skip_count:
                    skip_count = skip_count - (action_visits[node, selected] == 0)
                    selected = selected + 1
            else:
                # Scaling by the range of Q-values makes `uct_weight` independent of reward scale.
                exploration_scale = uct_weight * math.sqrt(total_visits) * max(max_q - min_q, 1e-9)
                for action in range(num_actions):
                    prior, visits = priors[node, action], action_visits[node, action]
                    uct_score = q_values[node, action] + exploration_scale * prior / (1 + visits)
                    if uct_score > best_score:
                        selected, best_score = action, uct_score
            # Select the outcome with the fewest visits relative to its probability.
            edge, best_score = selected * num_outcomes, -np.inf
            for outcome_edge in range(selected * num_outcomes, (selected + 1) * num_outcomes):
                child = children_index[node, outcome_edge]
                priority = outcome_probabilities[node, outcome_edge] / (
                    1 + (0 if child == NO_INDEX else node_visits[child])
                )
                if priority > best_score:
                    edge, best_score = outcome_edge, priority
            # Expand.
            if children_index[node, edge] == NO_INDEX:
                child = children_index[node, edge] = trees.node_counts[tree]
                parents[child] = node
                edge_from_parent[child] = edge
                node_values[child] = value_estimates[node, edge]
                trees.node_counts[tree] += 1
                node = child
                break
            node = children_index[node, edge]

        # Back up.
        node_visits[node] += 1
        while node:
            selected, node = edge_from_parent[node] // num_outcomes, parents[node]
            expected_value = 0.0
            for edge in range(selected * num_outcomes, (selected + 1) * num_outcomes):
                child = children_index[node, edge]
                child_value = (
                    value_estimates[node, edge] if child == NO_INDEX else node_values[child]
                )
                expected_value += outcome_probabilities[node, edge] * child_value
            q_values[node, selected] = rewards[node, selected] + discount * expected_value
            action_visits[node, selected] += 1
            node_visits[node] += 1
            max_q, total_return = -np.inf, 0.0
            for action in range(num_actions):
                max_q = max(max_q, q_values[node, action])
                total_return += action_visits[node, action] * q_values[node, action]
            node_values[node] = max_q if uses_max_backup else total_return / node_visits[node]
    return NO_INDEX
