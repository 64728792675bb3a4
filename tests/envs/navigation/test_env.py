import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from navigation_maps import write_ros_map, write_scenario

import wayout
from wayout.envs.navigation import crowds
from wayout.envs.navigation.onboard import layout

ENV_ID = "wayout/Navigation-v0"
PERFECT = {"range_noise": 0, "dropout": 0, "max_delay": 0, "gain_error": 0}


def make_scenario_env(walls=(), start=(1, 2, 0), goal=(9, 2), **settings):
    scenarios = write_scenario(write_ros_map("hall", 10, 4, walls), start, goal)
    return gymnasium.make(ENV_ID, scenarios=scenarios, **{"imperfections": PERFECT} | settings)


def run_episode(env, action, seed=0):
    observations = [env.reset(seed=seed)[0]]
    while True:
        observation, _, terminated, truncated, info = env.step(np.array(action, np.float32))
        observations.append(observation)
        if terminated or truncated:
            return np.array(observations), info | {"truncated": truncated}


def test_velocities_obey_the_limits_and_the_barn_score_follows_its_formula():
    observations, info = run_episode(make_scenario_env(), (5, 0))
    assert observations[:9, layout.LINEAR] == pytest.approx([*np.arange(7) * 0.3, 2, 2])
    # 0.63 m in the first 6 periods, and 0.2 m in each later one, up to 1 m from the goal.
    assert info["is_success"] and info["seconds"] == pytest.approx(3.8)
    assert info["barn_score"] == 0.5 and info["min_clearance"] == 0.5
    _, info = run_episode(make_scenario_env(), (0.35, 0))
    assert info["barn_score"] == pytest.approx(5 / info["seconds"]) and info["seconds"] > 20


def test_scan_measures_the_walls_anticlockwise():
    observation, _ = make_scenario_env([(4, 0, 4.1, 2)], start=(1, 1, 0)).reset(seed=0)
    ranges = observation[layout.RANGES :]
    angles = observation[layout.ANGLE_MIN] + observation[layout.ANGLE_INCREMENT] * np.arange(720)
    assert np.degrees(angles[[0, -1]]) == pytest.approx([-135, 135], abs=0.01)
    measured = np.interp(np.radians([-90, 0, 90, 135]), angles, ranges)
    assert measured == pytest.approx([1, 3, 3, math.sqrt(2)], abs=0.01)


def test_imperfections_have_the_stated_sizes():
    env, first_speeds, gains, errors = make_scenario_env(imperfections={}), [], [], []
    exact = make_scenario_env().reset(seed=0)[0][layout.RANGES :]
    for seed in range(40):
        ranges = env.reset(seed=seed)[0][layout.RANGES :]
        errors.append(np.where(ranges > 0, ranges - exact, np.nan))
        speeds = [env.step(np.array([0.2, 0]))[0][layout.LINEAR] for _ in range(2)]
        first_speeds.append(speeds[0])
        gains.append(speeds[1] / 0.2)
    assert np.isnan(errors).mean() == pytest.approx(0.01, abs=0.002)
    assert np.nanstd(errors) == pytest.approx(0.02, rel=0.03)
    assert 10 < first_speeds.count(0) < 30
    assert 0.9 <= min(gains) < 0.93 and 1.07 < max(gains) <= 1.1


def test_motion_is_swept_so_a_fast_robot_cannot_jump_a_thin_wall():
    robot = {"radius": 0.1, "max_speed": 10, "max_acceleration": 1000}
    env = make_scenario_env([(4.5, 0, 4.55, 3)], robot=robot)
    observations, info = run_episode(env, (10, 0))
    assert info["collided"] and info["min_clearance"] == 0
    assert observations[-1, layout.X] == pytest.approx(4.4, abs=0.005)


@pytest.mark.parametrize(("robot", "collides"), [({}, True), ({"radius": 0.21}, False)])
def test_a_rectangle_hits_a_wall_with_its_corner_when_it_turns(robot, collides):
    env = make_scenario_env(start=(1, 0.28, 0), robot=robot, time_limit=2)
    _, info = run_episode(env, (0, 1))
    assert info["collided"] == collides and info["truncated"] != collides
    assert info["min_clearance"] == pytest.approx(0 if collides else 0.07)


def test_recorded_people_are_interpolated_and_count_after_their_first_second():
    track = np.array([(10.0, 0, 0), (10.4, 0.4, 0), (12.0, 0.4, 1.6)])
    people, frame_starts = crowds.resample_tracks([track], 0.1)
    assert frame_starts.tolist() == list(range(21))
    assert people[[1, 5], :4] == pytest.approx(np.array([(0.1, 0, 0.2, 0), (0.4, 0.1, 0.4, 0.2)]))
    assert people[:, 4].tolist() == [0] * 10 + [1] * 10


def test_a_crossing_passes_through_the_median_and_ends_at_a_person():
    rows = [f"{time},{person},30,-7" for person in range(3) for time in (0, 60)]
    Path("people.csv").write_text("\n".join(["time,person,x,y", *rows]))
    env = gymnasium.make(ENV_ID, pedestrians="people.csv", imperfections=PERFECT)
    observations, info = run_episode(env, (2, 0))
    assert observations[0, layout.GOAL_X : layout.HAS_PATH] == pytest.approx([10, 0], abs=1e-4)
    assert observations[0, layout.RANGES + 360] == pytest.approx(4.75, abs=0.01)
    assert info["collided"] and info["travelled"] == pytest.approx(5 - 0.25 - 0.23, abs=0.005)
    observations, info = run_episode(env, (0, 0))
    assert info["truncated"] and len(observations) == 201


def test_map_episodes_have_unmapped_boxes_and_paths_of_the_stated_length():
    path = write_ros_map("floor", 30, 10, [(15, 0, 15.2, 8)])
    envs = gymnasium.make_vec(ENV_ID, 8, map=path, path_lengths=(10, 20))
    observations, _ = envs.reset(seed=0)
    info = envs.step(np.zeros((8, 2)))[-1]
    assert ((info["shortest"] >= 9.5) & (info["shortest"] <= 19.6)).all()
    assert observations[:, layout.HAS_PATH].all() and (info["min_clearance"] > 0).all()
    sides = np.linalg.norm(np.diff(envs.get_boxes(0), axis=1), axis=2) * 0.05
    assert len(sides) == 12 and 0.3 <= sides.min() < sides.max() <= 0.8


def test_the_nearest_exit_is_the_goal_and_danger_is_an_obstacle():
    settings = {"exits": [(0.3, 2), (9.7, 2)], "starts": (7, 2), "box_density": 0}
    path = write_ros_map("hall", 10, 4)
    envs = gymnasium.make_vec(ENV_ID, map=path, **settings)
    envs.reset(seed=0)
    assert envs.plan.from_grid(envs.get_targets(0))[0, 0] > 9
    danger = {"rectangle": [(8, 0), (8.2, 4)]}
    envs = gymnasium.make_vec(ENV_ID, map=path, dangers=danger, **settings)
    envs.reset(seed=0)
    assert envs.plan.from_grid(envs.get_targets(0))[0, 0] < 1


def test_training_validation_and_test_worlds_differ():
    def get_first_scan(split):
        settings = {"lidar": {"training_rays": 720}, "imperfections": PERFECT}
        return gymnasium.make(ENV_ID, split=split, **settings).reset(seed=3)[0].tobytes()

    assert len({get_first_scan(split) for split in ("training", "validation", "test")}) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"robot": {"radius": 2.5}}, "footprint fits nowhere"),
        ({"robot": {"max_speed": 0}}, "max_speed"),
        ({"robot": {"max_turn_rate": 0}}, "max_turn_rate"),
        ({"goal": (5.05, 1)}, "goal 5.05,1 is in a wall"),
        ({"starts": (5.05, 1)}, "start 5.05,1 is in a wall"),
        ({"starts": (2, 2), "goal": (8, 2)}, "no start .* has a path"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    path = write_ros_map("halves", 10, 4, [(5, 0, 5.2, 4)])
    with pytest.raises(wayout.InputError, match=message):
        gymnasium.make(ENV_ID, map=path, **settings)
