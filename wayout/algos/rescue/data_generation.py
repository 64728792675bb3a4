"""Training data from the task's env. Only this module reads its hidden state, to make labels."""

import numpy as np

from wayout.algos.rescue.routes import find_untried_moves
from wayout.algos.rescue.visibility_graph import NO_CELL, VisibilityGraph
from wayout.envs.fire_rescue.actions import AHEAD, MOVES
from wayout.envs.fire_rescue.camera import NO_POSITION
from wayout.envs.fire_rescue.config import SMOKE_EXTINCTIONS
from wayout.envs.fire_rescue.env import FireRescueVectorEnv
from wayout.envs.maps.floor_plan import DANGER, WALL

MAX_FRONTIER_EXPANSIONS = 16
# The sampling weight of views that face an adjacent wall, which are common and uninformative.
WALL_VIEW_WEIGHT = 0.15
# The probabilities of placing a person on the optical axis, a person beside it, and a fire.
ON_AXIS_PROBABILITY, OFF_AXIS_PROBABILITY, FIRE_PROBABILITY = 0.45, 0.25, 0.35
# The probability of randomizing the smoke density, which is unknown before a mission.
RANDOM_SMOKE_PROBABILITY = 0.4


def collect_transitions(
    envs: FireRescueVectorEnv, graph: VisibilityGraph, transitions: np.ndarray
) -> np.ndarray:
    """Teleports robots to reached cells, and tries the moves that are UNTRIED in `transitions`.

    Returns [sample, (cell, move, next cell)]. `envs.has_camera` should be False.
    """
    transitions, samples = transitions.copy(), [np.empty((0, 3), np.int64)]
    for _ in range(MAX_FRONTIER_EXPANSIONS):
        if not len(pairs := find_untried_moves(transitions, graph.cell_indices[envs.entrance])):
            break
        cells, moves = np.resize(pairs, (envs.num_envs, 2)).T
        envs.reset(seed=0)
        envs.set_scene(graph.cells[cells], moves)
        observations, *_, info = envs.step(moves)
        transitions[cells, moves] = np.where(
            info["died"], cells, graph.locate(observations["pose"])
        )
        samples.append(np.column_stack([cells, moves, transitions[cells, moves]])[: len(pairs)])
    return np.concatenate(samples)


def generate_labeled_images(
    envs: FireRescueVectorEnv,
    graph: VisibilityGraph,
    rng: np.random.Generator,
    seed_range: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Renders one image per env, from a random pose in a new scene.

    Returns:
        The images [env, height, width] and their labels [env, (person, fire)]: the distance in
        cells along the optical axis, or 0 for none.
    """
    count, is_reached = envs.num_envs, envs.is_reachable[tuple(graph.cells.T)]
    weights = np.where(graph.line_lengths > 0, 1.0, WALL_VIEW_WEIGHT) * is_reached[:, None]
    poses = rng.choice(weights.size, count, p=weights.ravel() / weights.sum())
    indices, facings = np.divmod(poses, len(MOVES))
    cells, axes = graph.cells[indices], MOVES[facings]
    line_lengths = graph.line_lengths[indices, facings]

    def offset_cells(forward: np.ndarray, lateral: np.ndarray) -> np.ndarray:
        return cells + forward[:, None] * axes + lateral[:, None] * axes[:, ::-1]

    placement = rng.random(count)
    max_forward = line_lengths + (line_lengths == graph.detector_range)
    forward = 1 + (rng.random(count) * max_forward).astype(int)
    lateral = rng.choice([-2, -1, -1, 1, 1, 2], count) * (placement > ON_AXIS_PROBABILITY)
    victims = graph.get_cell_indices(offset_cells(forward, lateral))
    has_victim = (placement < ON_AXIS_PROBABILITY + OFF_AXIS_PROBABILITY) & (victims != NO_CELL)
    has_victim &= is_reached[victims] & ~graph.is_exit[victims]

    padded_kinds = np.pad(graph.plan.cells, graph.detector_range + 2)

    def get_kinds(positions: np.ndarray) -> np.ndarray:
        return padded_kinds[tuple(positions.T + graph.detector_range + 2)]

    fire_lateral = rng.choice([-1, 0, 0, 0, 1], count)
    fires = offset_cells(np.where(fire_lateral, forward, line_lengths + 1), fire_lateral)
    has_fire = (rng.random(count) < FIRE_PROBABILITY) & (get_kinds(fires) == WALL)
    ends_in_fire = (has_fire & (fire_lateral == 0)) | (
        get_kinds(offset_cells(line_lengths + 1, 0 * line_lengths)) == DANGER
    )

    envs.has_camera = False
    envs.reset(seed=rng.integers(*seed_range, size=count).tolist())
    envs.has_camera = True
    has_random_smoke = rng.random(count) < RANDOM_SMOKE_PROBABILITY
    max_extinction = max(envs.settings.get_extinction(), SMOKE_EXTINCTIONS["light"])
    envs.scenes["smoke"][has_random_smoke] = rng.uniform(0, max_extinction, has_random_smoke.sum())
    images = envs.set_scene(
        cells,
        facings,
        victim=np.where(has_victim[:, None], graph.cells[victims], NO_POSITION - 1),
        fire=np.where(has_fire[:, None], fires, NO_POSITION - 1),
    )["looks"][:, AHEAD]
    person = forward * (has_victim & (lateral == 0) & (forward <= line_lengths))
    fire = (line_lengths + 1) * (ends_in_fire & (line_lengths < graph.detector_range))
    return images, np.column_stack([person, fire])
