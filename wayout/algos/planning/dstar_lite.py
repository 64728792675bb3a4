"""D* Lite (Koenig and Likhachev, 2002): distances to a goal, repaired as the map changes.

A search from scratch after each observation would cost the whole map, which rules out large ones.
Vertices are flat indices into a 4-connected grid of cell kinds whose border is blocked. The cost of
leaving a cell depends on its kind, and is at least STEP_COST.
"""

import numba
import numpy as np

STEP_COST, INFINITE_COST = 10, 2**30
# Per vertex: the paper's g and rhs, and its index in the heap (0 if it is not queued).
G, RHS, HEAP_INDEX = range(3)


def allocate_searches(search_count: int, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the state of `search_count` independent searches.

    Returns:
        vertices: [search, vertex, (G, RHS, HEAP_INDEX)].
        heaps: [search, 1 + vertex, (key, vertex)], binary min-heaps of the locally inconsistent
            vertices. Row 0 holds the heap's size and the paper's key modifier k_m.
    """
    vertices = np.zeros((search_count, vertex_count, 3), np.int32)
    heaps = np.zeros((search_count, vertex_count + 1, 2), np.int64)
    vertices[:, :, G] = vertices[:, :, RHS] = INFINITE_COST
    return vertices, heaps


@numba.njit(cache=True)
def compute_shortest_path(
    vertices: np.ndarray,
    heap: np.ndarray,
    kinds: np.ndarray,
    costs: np.ndarray,
    changed_vertices: np.ndarray,
    query: tuple[int, int, int, int],
) -> None:
    """Updates one search in place until g is exact for the neighbours of the start.

    Args:
        vertices: One search's vertices, from `allocate_searches`.
        heap: The same search's heap.
        kinds: The cell kind of each vertex.
        costs: The cost of leaving a cell, by kind.
        changed_vertices: The vertices whose cost changed. The first call must list the goal.
        query: The grid's width, the goal, the start (the robot's vertex), and the number of cells
            that the start has moved since the previous call.
    """
    width, goal, start, moved_cells = query
    heap[0, 1] += STEP_COST * moved_cells
    start_row, start_column = divmod(start, width)

    def calculate_key(vertex: int) -> int:
        """Packs the paper's key [k1, k2] into one integer with the same order."""
        min_cost = np.int64(min(vertices[vertex, G], vertices[vertex, RHS]))
        manhattan_distance = abs(vertex // width - start_row) + abs(vertex % width - start_column)
        return (min_cost + STEP_COST * manhattan_distance + heap[0, 1]) << 31 | min_cost

    def update_vertex(vertex: int) -> None:
        rhs = costs[kinds[vertex]]
        if rhs < INFINITE_COST:
            min_neighbor_g = min(vertices[vertex - 1, G], vertices[vertex + 1, G])
            rhs += min(min_neighbor_g, vertices[vertex - width, G], vertices[vertex + width, G])
        rhs, index = 0 if vertex == goal else min(rhs, INFINITE_COST), vertices[vertex, HEAP_INDEX]
        is_rhs_unchanged, vertices[vertex, RHS] = rhs == vertices[vertex, RHS], rhs
        if rhs == vertices[vertex, G]:
            if index:
                last_index, vertices[vertex, HEAP_INDEX] = heap[0, 0], 0
                heap[0, 0] -= 1
                if index < last_index:
                    _sift_entry(vertices, heap, index, heap[last_index, 0], heap[last_index, 1])
        elif not (index and is_rhs_unchanged):
            heap[0, 0] += index == 0
            _sift_entry(vertices, heap, index or heap[0, 0], calculate_key(vertex), vertex)

    for vertex in changed_vertices:
        update_vertex(vertex)
    while heap[0, 0]:
        vertex = heap[1, 1]
        max_key = min(vertices[start, G], vertices[start, RHS]) + 2 * STEP_COST + heap[0, 1]
        if heap[1, 0] >> 31 > max_key:
            break
        if heap[1, 0] != calculate_key(vertex):
            _sift_entry(vertices, heap, 1, calculate_key(vertex), vertex)
            continue
        is_overconsistent = vertices[vertex, RHS] < vertices[vertex, G]
        vertices[vertex, G] = vertices[vertex, RHS] if is_overconsistent else INFINITE_COST
        for affected_vertex in (vertex, vertex - 1, vertex + 1, vertex - width, vertex + width):
            update_vertex(affected_vertex)


@numba.njit(cache=True, inline="always")
def _sift_entry(vertices: np.ndarray, heap: np.ndarray, index: int, key: int, vertex: int) -> None:
    """Writes (`key`, `vertex`) at the vacant heap `index`, and sifts it up or down."""
    heap_size = heap[0, 0]
    while index > 1 and heap[index >> 1, 0] > key:
        heap[index, 0], heap[index, 1] = heap[index >> 1, 0], heap[index >> 1, 1]
        vertices[heap[index, 1], HEAP_INDEX], index = index, index >> 1
    while 2 * index <= heap_size:
        child = 2 * index + (2 * index < heap_size and heap[2 * index + 1, 0] < heap[2 * index, 0])
        if heap[child, 0] >= key:
            break
        heap[index, 0], heap[index, 1] = heap[child, 0], heap[child, 1]
        vertices[heap[index, 1], HEAP_INDEX], index = index, child
    heap[index, 0], heap[index, 1], vertices[vertex, HEAP_INDEX] = key, vertex, index
