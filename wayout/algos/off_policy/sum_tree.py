"""A sum tree in an array: node i is the sum of nodes 2i and 2i + 1; the second half are leaves."""

import numba
import numpy as np


def create_tree(leaf_count: int) -> np.ndarray:
    return np.zeros(2 << (leaf_count - 1).bit_length())


@numba.njit(cache=True)
def set_priorities(tree: np.ndarray, leaves: np.ndarray, priorities: np.ndarray) -> None:
    for index in range(len(leaves)):
        set_priority(tree, leaves[index], priorities[index])


@numba.njit(cache=True)
def set_priority(tree: np.ndarray, leaf: int, priority: float) -> None:
    node = len(tree) // 2 + leaf
    tree[node] = priority
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@numba.njit(cache=True)
def find_leaf(tree: np.ndarray, fraction: float) -> int:
    """Returns the leaf at `fraction` of the cumulative priority, never one with priority 0."""
    node, mass = 1, fraction * tree[1]
    while node < len(tree) // 2:
        node *= 2
        if mass >= tree[node] and tree[node + 1] > 0:
            mass -= tree[node]
            node += 1
    return node - len(tree) // 2
