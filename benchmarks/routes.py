"""Shortest path queries per second of Wayout's A* and SciPy's Dijkstra, on one large maze."""

import time
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from wayout.envs.maps.shortest_paths import GridPlanner

ROOMS_PER_SIDE, ROOM_SIZE, QUERY_COUNT = 16, 32, 150


def _generate_maze() -> np.ndarray:
    """Returns the free mask of a grid of rooms that are joined along a random spanning tree."""
    is_free = np.ones((ROOMS_PER_SIDE * ROOM_SIZE,) * 2, bool)
    indices = np.arange(ROOMS_PER_SIDE**2).reshape(ROOMS_PER_SIDE, ROOMS_PER_SIDE)
    is_free[::ROOM_SIZE], is_free[:, ::ROOM_SIZE] = False, False
    ends = np.hstack(
        [
            [indices[:, :-1].ravel(), indices[:, 1:].ravel()],
            [indices[:-1].ravel(), indices[1:].ravel()],
        ]
    )
    weights = np.random.default_rng(0).random(ends.shape[1]) + 1
    tree = csgraph.minimum_spanning_tree(
        sparse.coo_array((weights, ends), (ROOMS_PER_SIDE**2,) * 2)
    )
    for pair in zip(*tree.nonzero(), strict=True):
        (top, bottom), (left, right) = np.multiply(
            np.divmod(sorted(pair), ROOMS_PER_SIDE), ROOM_SIZE
        )
        is_free[top + 1 : bottom + ROOM_SIZE, left + 1 : right + ROOM_SIZE] = True
    return is_free


def build_graph(is_free: np.ndarray) -> sparse.csr_array:
    """Returns the 8-connected graph without corner cutting. Row 0 and column 0 must be walls."""
    indices, edges = np.arange(is_free.size).reshape(is_free.shape), []
    for dy, dx in ((0, 1), (1, 0), (1, 1), (1, -1)):
        is_open = is_free & np.roll(is_free, (-dy, -dx), (0, 1))
        is_open &= np.roll(is_free, -dy, 0) & np.roll(is_free, -dx, 1)
        starts = indices[is_open]
        ends = starts + dy * is_free.shape[1] + dx
        edges.append((np.full(len(starts), np.hypot(dy, dx)), starts, ends))
    lengths, starts, ends = map(np.concatenate, zip(*edges, strict=True))
    graph = sparse.csr_array((lengths, (starts, ends)), (is_free.size, is_free.size))
    return graph + graph.T


def _measure_query_rate(
    is_free: np.ndarray, compute_lengths: Callable[[list], list[float]]
) -> float:
    cells = np.random.default_rng(0).choice(np.argwhere(is_free), (QUERY_COUNT, 2)).tolist()
    queries = [(tuple(start), tuple(goal)) for start, goal in cells]
    compute_lengths(queries[:1])  # triggers JIT compilation
    start_time = time.perf_counter()
    if not np.isfinite(compute_lengths(queries)).all():
        raise RuntimeError("a route was not found")
    return QUERY_COUNT / (time.perf_counter() - start_time)


def measure_wayout() -> float:
    return _measure_query_rate(
        is_free := _generate_maze(), GridPlanner(is_free, diagonal=True).compute_path_lengths
    )


def measure_scipy() -> float:
    graph = build_graph(is_free := _generate_maze())

    def compute_length(start: tuple, goal: tuple) -> float:
        source = np.ravel_multi_index(start, is_free.shape)
        return csgraph.dijkstra(graph, indices=source).reshape(is_free.shape)[goal]

    return _measure_query_rate(
        is_free, lambda queries: [compute_length(*query) for query in queries]
    )
