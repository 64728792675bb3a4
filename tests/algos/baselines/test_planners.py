import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plans import random_plans
from scipy.sparse import csgraph

from benchmarks.routes import build_graph
from wayout.algos.baselines.registry import make_baseline
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.maps.floor_plan import EXIT
from wayout.envs.maps.shortest_paths import GridPlanner
from wayout.envs.maze.config import MazeSettings
from wayout.platform.evaluation.evaluator import Evaluator, compute_metrics, make_episode_seeds


def evaluate_baseline(name, task, episode_count=100):
    evaluator = Evaluator(task, episode_count)
    return compute_metrics(
        evaluator.run_episodes(
            make_baseline(name, evaluator.task_info), make_episode_seeds(0, episode_count)
        )
    )


@given(random_plans(), st.booleans(), st.data())
def test_grid_planner_paths_are_connected_and_match_scipy_lengths(plan, use_heuristic, data):
    free = np.pad(plan.cells <= EXIT, 1)
    start = tuple(data.draw(st.sampled_from(np.argwhere(free).tolist())))
    graph, planner = build_graph(free), GridPlanner(free, diagonal=True)
    length = csgraph.dijkstra(graph, indices=free.shape[1] + 1).reshape(free.shape)[start]
    distances = planner.compute_distances((1, 1), start, use_heuristic)
    assert distances[start] == pytest.approx(length)
    if np.isfinite(length):
        cells = planner.trace_path(distances, start) @ (free.shape[1], 1)
        steps = [graph[first, second] for first, second in itertools.pairwise(cells)]
        assert all(steps)
        assert sum(steps) == pytest.approx(length)


@given(random_plans(), st.booleans())
def test_landmark_heuristic_preserves_path_lengths(plan, diagonal):
    cells = np.random.default_rng(0).choice(np.argwhere(plan.cells <= EXIT), (60, 2)).tolist()
    queries = [(tuple(start), tuple(goal)) for start, goal in cells]
    with_landmarks, without_landmarks = (
        GridPlanner(plan.cells <= EXIT, diagonal).compute_path_lengths(queries, x)
        for x in (True, False)
    )
    assert with_landmarks == pytest.approx(without_landmarks)


@pytest.mark.parametrize("name", ["dijkstra", "astar"])
def test_planners_with_the_plan_take_shortest_paths(name):
    assert evaluate_baseline(name, MazeSettings(), 2)["mean_return"] == 5
    metrics = evaluate_baseline(name, EvacuationSettings(radius=0.2))
    assert (metrics["success_rate"], metrics["spl"] > 0.99) == (1, True)


def test_replan_discovers_walls_by_collision():
    Path("plan.txt").write_text("S.#E\n.##.\n....")
    replan, astar = (
        evaluate_baseline(name, MazeSettings(map="plan.txt"), 1) for name in ("replan", "astar")
    )
    assert (replan["success_rate"], astar["mean_steps"]) == (1, 7)
    assert replan["mean_steps"] >= 10


@pytest.mark.parametrize(("name", "min_success_rate"), [("replan", 0.95), ("potential-field", 0.9)])
def test_ray_based_planners_reach_the_exit(name, min_success_rate):
    assert evaluate_baseline(name, EvacuationSettings())["success_rate"] > min_success_rate
