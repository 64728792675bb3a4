import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plans import make_plan, random_plans
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from wayout.algos.baselines.registry import make_baseline
from wayout.algos.dqn.settings import DQNSettings
from wayout.algos.estimation.occupancy_map import MOVES, OPEN, UNSEEN, OccupancyMapper
from wayout.algos.wrappers.planner_shield import PlannerShield
from wayout.envs.core.task_info import get_task_info
from wayout.envs.maps.floor_plan import DANGER, HIDDEN_WALL, FloorPlan

ENV_ID, ENV_INDICES = "wayout/Maze-v0", np.zeros(1, int)


def compute_reference_distances(occupancy_map, caution):
    """Returns each cell's distance to the goal, from SciPy's Dijkstra."""
    costs = np.select(
        [occupancy_map.kinds == OPEN, occupancy_map.kinds == UNSEEN], [1, caution], 0
    ).ravel()
    width, target_cells = occupancy_map.kinds.shape[1], np.flatnonzero(costs)
    pairs = [(target_cells + step, target_cells) for step in (1, -1, width, -width)]
    source_cells, target_cells = np.concatenate(pairs, axis=1)
    graph = coo_array((costs[target_cells], (source_cells, target_cells)), (costs.size,) * 2)
    return dijkstra(graph, indices=-occupancy_map.low @ (width, 1)).reshape(
        occupancy_map.kinds.shape
    )


@pytest.mark.parametrize("kind", ["rooms", "maze", "clutter"])
def test_incremental_path_lengths_match_dijkstra(kind):
    env, memory = gymnasium.make(ENV_ID, view=5, generators=[kind]), OccupancyMapper(5, [1, 2.5])
    observation, rng, has_ended = env.reset(seed=3)[0], np.random.default_rng(0), False
    for _ in range(120):
        if has_ended:
            observation = env.reset()[0]
            memory.reset(ENV_INDICES)
        memory.observe(observation[None], ENV_INDICES)
        occupancy_map, lengths = memory._maps[0], memory.arrays["path_lengths"][0]
        target_cells = (memory.arrays["position"][0] - occupancy_map.low + MOVES).astype(int)
        for caution, actual_lengths in zip((1, 2.5), lengths, strict=True):
            np.testing.assert_allclose(
                actual_lengths, compute_reference_distances(occupancy_map, caution)[*target_cells.T]
            )
        action = rng.choice(
            np.flatnonzero(lengths[0] <= lengths[0].min() + 2 * (rng.random() < 0.3))
        )
        memory.record_actions(np.array([action]), ENV_INDICES)
        observation, _, has_ended, *_ = env.step(action)


@given(random_plans(), st.integers(0, 3), st.booleans())
def test_shield_reaches_goal_for_any_constant_action(plan, constant_action, hides_walls):
    cells = np.where((plan.cells == DANGER) & hides_walls, np.uint8(HIDDEN_WALL), plan.cells)
    env = gymnasium.make(ENV_ID, view=3, map=FloorPlan(cells), max_steps=5000)
    memory = PlannerShield(DQNSettings(), env.observation_space, None)
    observation, done_flags = env.reset(seed=0)[0], ()
    while not any(done_flags):
        assert np.isfinite(memory.transform_observations(observation[None], ENV_INDICES)).all()
        observation, _, *done_flags, info = env.step(
            memory.filter_actions(np.array([constant_action]), ENV_INDICES)[0]
        )
    assert info["is_success"]


def test_features_are_invariant_and_actions_equivariant_to_symmetries():
    cells = make_plan("..#....", ".#..#..", "....#.#", "#......", "...#...").cells
    features, target_cells = [], []
    for symmetry in range(8):
        rotated = np.rot90([cells, np.arange(35).reshape(5, 7)], symmetry, (1, 2))
        plan, cell_ids = rotated.mT if symmetry > 3 else rotated
        start, goal = (np.argwhere(cell_ids == cell_id)[0, ::-1] for cell_id in (9, 34))
        env = gymnasium.make(ENV_ID, view=5, map=FloorPlan(plan.astype(np.uint8)))
        memory = PlannerShield(DQNSettings(), env.observation_space, None)
        features.append(
            memory.transform_observations(
                env.reset(options={"start": start, "goal": goal})[0][None], ENV_INDICES
            )
        )
        target_cells.append(
            cell_ids[*start[::-1] + MOVES[memory.filter_actions(np.array([3]), ENV_INDICES)[0]]]
        )
    np.testing.assert_array_equal(features, features[:1] * 8)
    assert target_cells == [16] * 8


def test_occupancy_map_grows_on_long_detour():
    hairpin = make_plan("." * 90, "#" * 89 + ".", "." * 90)
    env = gymnasium.make(ENV_ID, view=3, map=hairpin)
    agent = make_baseline("replan", get_task_info(env.unwrapped.vector_env))
    observation, done_flags = env.reset(options={"start": (0, 0), "goal": (0, 2)})[0], ()
    while not any(done_flags):
        observation, _, *done_flags, info = env.step(agent.act(observation))
    assert info["is_success"] and info["travelled"] == 180
