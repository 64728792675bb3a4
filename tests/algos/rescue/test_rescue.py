from dataclasses import replace
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from plans import make_plan, random_plans
from support import are_equal
from torch import nn

from wayout import InputError
from wayout.algos.baselines.registry import make_baseline
from wayout.algos.core.episode_metrics import TRAINING_SEEDS
from wayout.algos.nn.networks import get_weights
from wayout.algos.rescue.coverage_env import CoverageEnv
from wayout.algos.rescue.data_generation import collect_transitions, generate_labeled_images
from wayout.algos.rescue.networks import build_networks
from wayout.algos.rescue.policy import RescuePolicy
from wayout.algos.rescue.routes import RouteTable, TransitionTable
from wayout.algos.rescue.settings import RescueSettings
from wayout.algos.rescue.visibility_graph import VisibilityGraph
from wayout.envs.core.task_info import get_task_info
from wayout.envs.fire_rescue.actions import MOVES, VIEW_DIRECTIONS
from wayout.envs.maps.floor_plan import DANGER, EXIT, HIDDEN_WALL
from wayout.envs.maps.shortest_paths import GridPlanner


def make_mission_envs(plan, num_envs=16, **arguments):
    task = {"map": plan, "mission": True, "autoreset_mode": "Disabled"} | arguments
    return gymnasium.make_vec("wayout/FireRescue-v0", num_envs, **task).unwrapped


def learn_routes(envs, graph):
    table, routes = TransitionTable(len(graph.cells)), RouteTable(len(graph.cells))
    envs.has_camera = False
    while len(rows := collect_transitions(envs, graph, table.to_numpy())) or not routes.is_settled:
        table.add_samples(rows)
        routes.update(table, len(rows) > 0)
    return table, routes


def make_policy(*rows):
    """Returns a policy with untrained networks that has learned all routes of the plan."""
    envs, algorithm = make_mission_envs(make_plan(*rows)), RescueSettings(hidden=[4])
    task_info = get_task_info(envs)
    graph = algorithm.build_task_model(task_info)
    networks = build_networks(algorithm, graph, "policy")
    networks["moves"], networks["routes"] = learn_routes(envs, graph)
    spaces = task_info.observation_space, task_info.action_space
    return RescuePolicy(algorithm, *spaces, get_weights(nn.ModuleDict(networks)), graph)


def make_task_info(*rows):
    return get_task_info(make_mission_envs(make_plan(*rows), 1))


@settings(max_examples=25)
@given(random_plans())
def test_learned_routes_are_safe_and_shortest(plan):
    plan.cells[1, 1] = HIDDEN_WALL
    envs = make_mission_envs(plan)
    graph = VisibilityGraph(envs.plan, 3)
    table, routes = learn_routes(envs, graph)
    distances = GridPlanner(plan.cells <= EXIT, False).compute_distances((0, 0))
    exits = np.flatnonzero(graph.is_exit)
    for cell in map(tuple, np.argwhere(np.isfinite(distances))):
        route = graph.cells[routes.get_route(table, exits, graph.cell_indices[cell])]
        assert len(route) - 1 == distances[cell]
        assert (tuple(route[0]), tuple(route[-1])) == ((0, 0), cell)
        assert (np.abs(np.diff(route, axis=0)).sum(1) == 1).all()
        assert (plan.cells[tuple(route.T)] < DANGER).all()


class OracleDetector:
    """Returns the ground truth of a vector env with one env."""

    def __init__(self, envs, graph):
        self.envs, self.max_distance = envs, graph.detector_range

    def predict_probabilities(self, images):
        envs = self.envs
        probabilities = np.zeros((len(images), 2, self.max_distance + 1), np.float32)
        rendered = envs.get_camera_image(0).reshape(100, 3, 102)[..., 1:-1]
        for index, image in enumerate(images):
            (side,) = np.flatnonzero((rendered == image[:, None]).all((0, 2)))
            move = MOVES[VIEW_DIRECTIONS[envs.scenes["facing"][0], side], ::-1]
            for distance in range(1, self.max_distance + 1):
                point = envs.get_poses()[0, :2] + distance * move
                probabilities[index, 0, distance] = (envs.get_targets(0) == point).all(1).any()
        return probabilities


@settings(max_examples=25)
@given(random_plans())
@pytest.mark.parametrize("victim", ["random", "none"])
def test_mission_with_an_oracle_detector_reports_correctly(victim, plan):
    envs = make_mission_envs(plan, 1, victim=victim, max_steps=1000)
    graph = VisibilityGraph(envs.plan, 2)
    policy = SimpleNamespace(
        settings=RescueSettings(),
        graph=graph,
        detector=OracleDetector(envs, graph),
        set_task_info=lambda _: None,
    )
    agent = make_baseline("sweep", get_task_info(envs), policy=policy)
    observations, is_done = envs.reset(seed=0)[0], False
    while not is_done:
        actions = agent.act_batch(observations, np.zeros(1, int))
        observations, _, terminated, truncated, info = envs.step(actions)
        is_done = terminated[0] or truncated[0]
    assert info["is_success"][0]


def test_coverage_return_is_minus_the_mean_steps_until_a_cell_is_visible():
    envs = make_mission_envs(make_plan("E......"))
    graph = VisibilityGraph(envs.plan, 2)
    coverage_env = CoverageEnv(graph, learn_routes(envs, graph)[0].to_numpy(), 0, 1)
    coverage_env.reset(None, {"reset_mask": np.ones(1, bool)})
    steps = [coverage_env.step(np.zeros(1, int)) for _ in range(4)]
    assert [step[2][0] for step in steps] == [False] * 3 + [True]
    assert sum(step[1][0] for step in steps) == pytest.approx(-np.mean([0, 0, 1, 2, 3, 4]))


def test_image_labels_match_the_scene():
    envs = make_mission_envs(make_plan("E....#", ".#.x..", ".!...."), 600)
    graph = VisibilityGraph(envs.plan, 2)
    _, labels = generate_labeled_images(envs, graph, np.random.default_rng(0), TRAINING_SEEDS)
    kinds = np.pad(envs.plan.cells, 4, constant_values=255)
    for index, (pose, label) in enumerate(zip(envs.get_poses(), labels, strict=True)):
        expected = [0, 0]
        for distance in range(1, graph.detector_range + 1):
            point = pose[:2] + distance * MOVES[envs.scenes["facing"][index], ::-1]
            kind = kinds[int(point[1] + 4), int(point[0] + 4)]
            if (envs.get_targets(index) == point).all(1).any():
                expected[0] = distance
            if kind == DANGER or (envs.get_hazard_markers(index) == point).all(1).any():
                expected[1] = distance
            if kind >= DANGER and kind != HIDDEN_WALL:
                break
        assert label.tolist() == expected
    assert set(labels[:, 0]) == set(labels[:, 1]) == {0, 1, 2, 3}


def test_task_model_omits_hidden_walls_and_victims():
    graphs = [RescueSettings().build_task_model(make_task_info(row)) for row in ("EVx.#", "E...#")]
    np.testing.assert_array_equal(graphs[0].plan.cells, graphs[1].plan.cells)
    np.testing.assert_array_equal(graphs[0].sight_lines, graphs[1].sight_lines)


def test_set_task_info_does_not_reveal_hidden_walls():
    # The second hidden wall is behind the first, so it contradicts no learned route.
    policy = make_policy("E..x...")
    expected = policy.get_state()
    policy.set_task_info(make_task_info("E..x.x."))
    assert are_equal(policy.get_state(), expected)
    assert HIDDEN_WALL not in policy.graph.plan.cells


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("E.x....", "other hidden walls"),
        ("E......", "other hidden walls"),
        ("E..#...", "only the plan that it was trained on"),
    ],
)
def test_plan_that_contradicts_the_learned_routes_is_rejected(row, message):
    with pytest.raises(InputError, match=message):
        make_policy("E..x...").set_task_info(make_task_info(row))


def test_training_rejects_an_encoder():
    with pytest.raises(InputError, match="encoder does not apply"):
        RescueSettings(encoder="nets:Net").check_observations(
            make_task_info("E.").observation_space
        )


def test_training_rejects_task_wrappers():
    task_info = replace(make_task_info("E..."), wrappers=("rewards:Bonus",))
    with pytest.raises(InputError, match=r"task\.wrappers do not apply: rewards:Bonus"):
        RescueSettings().check_task(task_info)
