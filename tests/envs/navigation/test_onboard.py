import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayout.envs.navigation.config import RobotSettings
from wayout.envs.navigation.lidar import make_lidar, scan_objects
from wayout.envs.navigation.onboard import layout, scans, tracker
from wayout.envs.navigation.onboard.features import FeatureExtractor
from wayout.envs.navigation.onboard.observation import build_observation, write_path

ANGLES = np.radians(np.linspace(-135, 135, 720))
CORRIDOR = np.array([(0, side, 20, 0.1, 1, 0) for side in (-2, 2)], float)
FIRST_ENV = np.zeros(1, np.int64)


def observe(pose, people=(), angles=ANGLES, boxes=CORRIDOR):
    ranges, rows = np.full(len(angles), 10, np.float32), np.zeros((len(people), 5), np.float32)
    rows[:, :2] = np.reshape(people, (-1, 2))
    scan_objects(make_lidar(angles, 10), boxes, rows, pose, ranges)
    return build_observation(ranges, angles[0], angles[1] - angles[0], 10, pose, (1, 0))


def track(observations, period):
    state = [array[0] for array in tracker.create_tracker_state(1)]
    scan, people = np.zeros((4, scans.BIN_COUNT), np.float32), np.zeros((tracker.MAX_TRACKS, 4))
    for observation in observations:
        scans.bin_scan(observation, scan)
        count = tracker.track_people(observation, scan, period, *state, people)
    return people[:count]


@pytest.mark.parametrize(("rate", "angles"), [(10, ANGLES), (50, ANGLES), (10, ANGLES[::8])])
def test_tracker_reports_a_walker_and_neither_walls_nor_a_standing_person(rate, angles):
    times = np.arange(1.2 * rate + 1) / rate
    observations = [observe((t, 0.0, 0.0), [(4 - t, -1 + 0.5 * t), (4, 1)], angles) for t in times]
    expected = np.array([(1.6, -0.4, -1, 0.5)])
    assert track(observations, 1 / rate) == pytest.approx(expected, abs=0.15)


def compute_features(observation):
    extractor = FeatureExtractor(RobotSettings().to_robot(), math.radians(270), 0.5)
    write_path(observation, 0.0, 0.0, 0.0, np.empty((0, 2)), 5.0, 1.0)
    return extractor.compute_features(observation[None], FIRST_ENV)[0]


@given(st.integers(180, 2000), st.sampled_from([0, -math.pi, 1.0]), st.booleans())
def test_features_barely_depend_on_the_lidar(ray_count, angle_min, is_clockwise):
    angles = angle_min + np.arange(ray_count) * math.tau / ray_count
    ranges = observe((0.0, 0.5, 0.3), angles=angles)[layout.RANGES :]
    order = slice(None, None, -1 if is_clockwise else 1)
    increment = angles[order][1] - angles[order][0]
    observation = build_observation(
        ranges[order], angles[order][0], increment, 10, (0, 0.5, 0.3), (1, 0)
    )
    expected = compute_features(observe((0.0, 0.5, 0.3)))
    np.testing.assert_allclose(compute_features(observation), expected, atol=0.04)


def test_special_ranges_follow_rep_117():
    ranges = [math.inf, -math.inf, math.nan, 0, 3, 12]
    observation = build_observation(ranges, 0, 0.1, 10, (0, 0, 0), (0, 0))
    assert observation[layout.RANGES :] == pytest.approx([10, layout.MIN_RANGE, 0, 0, 3, 10])


def test_path_points_are_evenly_spaced_in_the_robot_frame_and_end_at_the_goal():
    observation = np.zeros(layout.RANGES, np.float32)
    write_path(observation, 1.0, 1.0, math.pi / 2, np.array([(1.0, 1.5)]), 0.4, 1.5)
    expected = [(0.25, 0), (0.5, 0), (0.5, 0.25), (0.5, 0.5), *[(0.5, 0.6)] * 12]
    np.testing.assert_allclose(observation[layout.PATH :].reshape(-1, 2), expected, atol=1e-6)
