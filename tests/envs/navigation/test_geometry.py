import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from wayout.envs.navigation import costmap
from wayout.envs.navigation.collision import compute_box_distance
from wayout.envs.navigation.config import RobotSettings

JACKAL = RobotSettings().to_robot()


def sample_rectangle(half_length, half_width, x=0.0, y=0.0, yaw=0.0):
    steps = np.linspace(-1, 1, 21)
    points = np.stack(np.meshgrid(steps * half_length, steps * half_width), -1).reshape(-1, 2)
    cos, sin = math.cos(yaw), math.sin(yaw)
    return points @ np.array([[cos, sin], [-sin, cos]]) + (x, y)


@given(*[st.floats(-1, 1)] * 2, *[st.floats(0.02, 0.4)] * 2, st.floats(-4, 4))
def test_box_distance_matches_the_distance_between_sampled_points(x, y, length, width, yaw):
    expected = cdist(sample_rectangle(0.23, 0.21), sample_rectangle(length, width, x, y, yaw)).min()
    distance = compute_box_distance(JACKAL, x, y, length, width, math.cos(yaw), math.sin(yaw))
    assert expected - 0.03 <= distance <= expected + 1e-9


def make_field(clearances):
    field = costmap.CostField(clearances, np.array([(1.05, 1.05)]), 0.5, 0.2, is_inflated=True)
    field.expand()
    return field


def test_costs_on_an_open_floor_are_straight_distances_and_paths_are_straight():
    field = make_field(costmap.block_border(np.ones((80, 80), np.float32)))
    assert field.values[40, 70] == pytest.approx(math.hypot(6, 3), rel=0.02)
    path = np.empty((100, 2))
    path = path[: costmap.trace_path(field.values, 7.05, 4.05, 0.5, path)] - 1.05
    assert np.abs(path[:, 0] - 2 * path[:, 1]).max() < 0.2 and math.hypot(*path[-1]) < 0.6


@given(st.integers(0, 10**6))
def test_rewinding_after_a_change_gives_the_costs_of_a_new_search(seed):
    rng, clearances = np.random.default_rng(seed), np.ones((50, 50), np.float32)
    field = make_field(costmap.block_border(clearances))
    for x, y in rng.uniform(2, 4.5, (3, 2)):
        previous = clearances.copy()
        costmap.stamp_box(clearances, x, y, 0.3, 0.1, 1.0, 0.0, 1.0)
        field.rewind(float(field.values[clearances != previous].min(initial=np.inf)))
        field.expand()
    np.testing.assert_allclose(field.values, make_field(clearances).values, rtol=0.01)
