import math

import gymnasium
import numpy as np
import pytest
from navigation_maps import write_ros_map, write_scenario
from support import PROJECT_ROOT

import wayout
from wayout.algos.baselines.registry import make_baseline
from wayout.envs.core.task_info import get_task_info
from wayout.envs.navigation.onboard import layout
from wayout.platform.evaluation.command import evaluate

ENV_ID = "wayout/Navigation-v0"
STORED_POLICY = PROJECT_ROOT / "tests/fixtures/version-1-navigation"
POCKET = [(4, 1, 4.1, 5), (3, 1, 4, 1.1), (3, 4.9, 4, 5)]
FULL_TURN = {"angle_min": -math.pi, "angle_increment": math.tau / 360}
AT_REST = {"pose": (1, 2, 0), "velocity": (0, 0)}
NO_RETURNS = np.full(360, np.inf)


@pytest.fixture(scope="module")
def navigator():
    return wayout.load_navigator("pure-pursuit")


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory, shared_store):
    overrides = {"stop.steps": 512, "resources.runners": 0, "task.world_count": 2}
    overrides |= {"algorithm.envs_per_runner": 8, "algorithm.learning_starts": 256}
    overrides |= {"task.max_steps": 5, "evaluation.episodes": 1, "evaluation.final_episodes": 1}
    overrides |= {"tracking.uri": shared_store, "algorithm.replay_size": 1000}
    directory = tmp_path_factory.mktemp("navigator") / "run"
    wayout.train("navigation", overrides, out=directory, progress=False)
    return directory


def get_scan_arguments(observation, pose):
    ranges = observation[layout.RANGES :].astype(float)
    return {
        "ranges": np.select([ranges == 0, ranges == 10], [np.nan, np.inf], ranges),
        "angle_min": float(observation[layout.ANGLE_MIN]),
        "angle_increment": float(observation[layout.ANGLE_INCREMENT]),
        "pose": pose,
        "velocity": observation[layout.LINEAR : layout.GOAL_X],
    }


@pytest.mark.parametrize("has_map", [False, True])
def test_it_drives_around_a_pocket_in_a_rotated_map_frame(navigator, has_map):
    origin = (500_000, 4_000_000, math.pi / 2)  # as in UTM, where float32 resolves only 0.25 m

    def to_map(x, y, yaw=0.0):
        return origin[0] - float(y), origin[1] + float(x), float(yaw) + origin[2]

    path = write_ros_map("hall", 8, 7, POCKET, origin)
    scenarios = write_scenario(path, to_map(1, 3), to_map(7, 3)[:2])
    env = gymnasium.make(ENV_ID, scenarios=scenarios, time_limit=30)
    observation, has_ended = env.reset(seed=0)[0], False
    navigator.reset(to_map(7, 3)[:2], path if has_map else None)
    while not has_ended:
        arguments = get_scan_arguments(observation, to_map(*observation[:3]))
        command = navigator.compute_velocity(**arguments)
        observation, _, terminated, truncated, info = env.step(np.array(command))
        has_ended = terminated or truncated
    assert info["is_success"] and info["travelled"] > 6.5


@pytest.mark.parametrize("agent_name", ["policy", "dwa"])
def test_it_gives_the_commands_that_evaluate_gives(run_directory, agent_name):
    path = write_ros_map("hall", 8, 7, POCKET)
    envs = gymnasium.make_vec(ENV_ID, map=path, goal=(7, 3), starts=(1, 3))
    if agent_name == "policy":
        agent, navigator = wayout.load_policy(run_directory), wayout.load_navigator(run_directory)
    else:
        agent, navigator = make_baseline("dwa", get_task_info(envs)), wayout.load_navigator("dwa")
    agent.reset()
    navigator.reset((7, 3), path)
    observation = envs.reset(seed=1)[0][0]
    for _ in range(12):
        expected = agent.act(observation)
        command = navigator.compute_velocity(**get_scan_arguments(observation, observation[:3]))
        assert command == pytest.approx(expected, abs=1e-3) and any(command)
        observation = envs.step(expected[None])[0][0]


def test_it_commands_zero_and_says_why(navigator, caplog):
    navigator.reset((8, 2), write_ros_map("halves", 10, 4, [(5, 0, 5.2, 4)]))
    assert navigator.compute_velocity(NO_RETURNS, **FULL_TURN, **AT_REST) == (0, 0)
    assert navigator.status == "no path" and "no path to the goal" in caplog.text
    navigator.reset((8, 2))
    assert navigator.compute_velocity(NO_RETURNS, **FULL_TURN, **AT_REST)[0] > 0
    assert navigator.compute_velocity(NO_RETURNS * np.nan, **FULL_TURN, **AT_REST) == (0, 0)
    assert navigator.status == "invalid scan"
    navigator.reset((1.3, 2))
    assert navigator.compute_velocity(NO_RETURNS, **FULL_TURN, **AT_REST) == (0, 0)
    assert navigator.status == "arrived"


def test_it_stops_at_the_goal_from_top_speed_and_stays_stopped(navigator):
    navigator.reset((6, 0), goal_tolerance=0.2)
    x = speed = 0.0
    for _ in range(60):
        state = {"pose": (x, 0, 0), "velocity": (speed, 0)}
        linear, _ = navigator.compute_velocity(NO_RETURNS, **FULL_TURN, **state)
        speed += np.clip(linear - speed, -0.3, 0.3)
        x += speed / 10
    assert navigator.status == "arrived" and x == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize("ray_count", [360, 90])
def test_sensed_obstacles_block_the_path_until_they_leave(navigator, ray_count):
    navigator.reset((8, 2))
    for distance, expected in ((1.0, "no path"), (np.inf, "driving")):
        for _ in range(12):
            navigator.compute_velocity([distance] * ray_count, 0, math.tau / ray_count, **AT_REST)
        assert navigator.status == expected


def test_the_danger_zones_of_the_spec_apply_on_its_own_map():
    path, danger = write_ros_map("hall", 10, 4), {"rectangle": [(5, 0), (5.2, 4)]}
    spec = {"base": "navigation", "task": {"map": path, "dangers": danger}}
    navigator = wayout.load_navigator("pure-pursuit", spec=spec)
    navigator.reset((8, 2), path)
    navigator.compute_velocity(NO_RETURNS, **FULL_TURN, **AT_REST)
    assert navigator.status == "no path"


def test_bad_input_is_refused(run_directory):
    navigator, path = wayout.load_navigator(run_directory), write_ros_map("w", 9, 4, [(0, 0, 2, 4)])
    with pytest.raises(wayout.InputError, match="call reset"):
        navigator.compute_velocity(NO_RETURNS, **FULL_TURN, **AT_REST)
    with pytest.raises(wayout.InputError, match="the goal 1,1 is in a wall"):
        navigator.reset((1, 1), path)
    navigator.reset((8, 2), path)
    for changes, message in [
        ({}, "the start 1,2 is in a wall"),
        ({"ranges": np.ones(180), "angle_min": -math.pi / 2}, "field of view is too narrow"),
        ({"ranges": np.ones(720)}, "wrong length"),
        ({"ranges": np.ones(330)}, "wrong length"),
        ({"ranges": []}, "ranges must be"),
        ({"pose": (math.nan, 0, 0)}, "pose must be"),
    ]:
        with pytest.raises(wayout.InputError, match=message):
            navigator.compute_velocity(**{"ranges": NO_RETURNS} | FULL_TURN | AT_REST | changes)
    with pytest.raises(wayout.InputError, match="is a baseline for"):
        wayout.load_navigator("infotaxis")


def test_the_stored_policy_gives_its_recorded_commands():
    navigator, commands = wayout.load_navigator(STORED_POLICY), []
    navigator.reset((8, 0))
    angles = np.radians(np.linspace(-135, 135, 720))
    for step in range(10):  # a person approaches in a corridor
        x, y = 4 - 0.2 * step, 0.2
        along, across = (
            x * np.cos(angles) + y * np.sin(angles),
            y * np.cos(angles) - x * np.sin(angles),
        )
        to_person, to_wall = along - np.sqrt(abs(0.25**2 - across**2)), 1.5 / abs(np.sin(angles))
        ranges = np.where((abs(across) < 0.25) & (along > 0), to_person, to_wall)
        state = (0.1 * step, 0, 0), (1, 0)
        commands.append(
            navigator.compute_velocity(ranges, angles[0], angles[1] - angles[0], *state)
        )
    np.testing.assert_allclose(
        commands[3::3], [(0.77, -1.068), (0.641, -1.663), (0.119, -1.878)], atol=0.01
    )


def test_the_stored_policy_crosses_more_crowds_than_pure_pursuit():
    overrides = {"task.worlds": {"crowd": 1}, "evaluation.final_episodes": 24}
    policy, baseline = (
        evaluate(agent, "navigation", overrides)["success_rate"]
        for agent in (str(STORED_POLICY), "pure-pursuit")
    )
    assert policy >= 0.85 and baseline <= policy - 0.15
