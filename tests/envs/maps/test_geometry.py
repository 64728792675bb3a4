import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plans import make_plan, random_plans

from wayout.common.errors import InputError
from wayout.envs.evacuation.env import EvacuationVectorEnv
from wayout.envs.maps.floor_plan import DANGER, EXIT, FREE, WALL, FloorPlan
from wayout.envs.maps.shortest_paths import compute_exit_distances
from wayout.envs.maps.transforms import inflate_obstacles, mark_regions, resample_metric_plan


def get_kinds_at(plan, points):
    padded = np.pad(plan.cells, 40, constant_values=WALL)
    columns, rows = np.floor(np.moveaxis(points, -1, 0)).astype(int) + 40
    return padded[rows, columns]


@given(random_plans(), st.floats(0.3, 4), st.integers(0, 99))
def test_resampling_opens_no_wall_and_hides_no_danger(plan, cell_size, seed):
    plan = replace(plan, origin=(3.0, -1.0, 0.7))
    coarse = resample_metric_plan(plan, cell_size)
    points = np.random.default_rng(seed).random((500, 2)) * (plan.width, plan.height)
    before = get_kinds_at(plan, points)
    after = get_kinds_at(coarse, coarse.to_grid(plan.from_grid(points)))
    assert (after[before >= DANGER] >= before[before >= DANGER]).all()


@given(random_plans(), st.floats(0.05, 1.5), st.integers(0, 99))
def test_open_cells_of_inflated_plan_are_collision_free(plan, radius, seed):
    points = np.random.default_rng(seed).random((300, 2)) * (plan.width, plan.height)
    centers = points[get_kinds_at(inflate_obstacles(plan, radius), points) <= EXIT]
    rows, columns = np.nonzero(plan.cells >= DANGER)
    gaps = np.abs(centers[:, None] - np.stack([columns, rows], 1) - 0.5) - 0.5
    assert (np.linalg.norm(np.maximum(gaps, 0), axis=2) >= radius - 1e-6).all()


@given(random_plans(), st.integers(0, 99))
def test_no_move_crosses_a_wall_or_danger(plan, seed):
    envs = EvacuationVectorEnv(16, map=plan, max_move=2.0, autoreset_mode="Disabled")
    envs.reset(seed=seed)
    rng, is_running = np.random.default_rng(seed), np.ones(16, bool)
    for _ in range(15):
        before = envs.get_poses()[:, :2]
        _, _, terminated, _, info = envs.step(rng.uniform(-1, 1, (16, 2)))
        path = np.linspace(before, envs.get_poses()[:, :2], 200)
        kinds = get_kinds_at(plan, path)[:, is_running & ~info["died"]]
        # An episode ends on entering an exit, so the rest of that move may overlap danger.
        assert (kinds <= DANGER).all()
        assert (kinds[np.cumsum(kinds == EXIT, axis=0) == 0] < EXIT).all()
        is_running &= ~terminated


@given(random_plans(), st.integers(0, 99))
def test_ray_casting_matches_ray_marching(plan, seed):
    envs = EvacuationVectorEnv(4, map=plan, cell_size=1.0)
    readings = envs.reset(seed=seed)[0].reshape(4, 7, 3) * 20
    sample_distances = np.arange(0, 19, 0.002)
    for (x, y, heading), rays in zip(envs.get_poses(), readings, strict=True):
        for angle, (wall_distance, danger_distance, exit_distance) in zip(
            envs.settings.ray_angles, rays, strict=True
        ):
            direction = heading + math.radians(angle)
            step = np.array([math.cos(direction), -math.sin(direction)])
            kinds = get_kinds_at(plan, (x, y) + sample_distances[:, None] * step)
            hit_index = np.isin(kinds, (WALL, EXIT)).argmax()
            # Ray marching can step over the tip of a corner, which ray casting does not.
            assert min(wall_distance, exit_distance) <= sample_distances[hit_index] + 1e-4
            hit_point = (x, y) + (min(wall_distance, exit_distance) + 1e-4) * step
            assert get_kinds_at(plan, hit_point) == (
                EXIT if exit_distance < wall_distance else WALL
            )
            if (
                danger_distances := sample_distances[:hit_index][kinds[:hit_index] == DANGER]
            ).size and danger_distances[0] < wall_distance:
                assert danger_distance <= danger_distances[0] + 1e-4
            if danger_distance < 20:
                assert get_kinds_at(plan, (x, y) + (danger_distance + 1e-4) * step) == DANGER


def test_shortest_paths_cut_no_corner_and_avoid_danger():
    distances = compute_exit_distances(make_plan("E..", ".!.", "..#", "#.."), diagonal=True)
    np.testing.assert_allclose(
        distances, [[0, 1, 2], [1, np.inf, 3], [2, 3, np.inf], [np.inf, 4, 5]]
    )
    assert compute_exit_distances(make_plan("E.", ".."), diagonal=True)[1, 1] == pytest.approx(
        2**0.5
    )
    assert compute_exit_distances(make_plan("E.", ".."), diagonal=False)[1, 1] == 2


def test_point_exit_on_ros_map_does_not_cross_a_wall():
    plan = FloorPlan(np.array([[FREE] * 7 + [WALL, FREE]], np.uint8), 0.1, (0, 0, 0))
    marked = mark_regions(plan, [(0.66, 0.05)], EXIT).cells[0].tolist()
    assert marked == [FREE] * 2 + [EXIT] * 5 + [WALL, FREE]


@pytest.mark.parametrize(("point", "cause"), [((1, 0), "in a wall"), ((5, 0), "off the plan")])
def test_exit_must_be_on_a_free_cell(point, cause):
    with pytest.raises(InputError, match=cause):
        mark_regions(make_plan(".#"), [point], EXIT)
