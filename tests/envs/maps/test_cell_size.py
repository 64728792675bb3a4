import pickle
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from plans import make_plan, make_two_room_plan

import wayout
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.fire_rescue.config import FireSettings
from wayout.envs.maps.cell_size import compute_step_counts, select_query_cell_size
from wayout.envs.maps.floor_plan import EXIT, FREE, WALL, FloorPlan
from wayout.envs.maps.shortest_paths import GridPlanner
from wayout.envs.maps.transforms import inflate_obstacles
from wayout.envs.maze.config import MazeSettings
from wayout.envs.source_seeking.config import SourceSettings

LEFT_ROOM, RIGHT_ROOM = (1, 2.5), (8, 2.5)


def compute_path_length(task, plan, start=RIGHT_ROOM, goal=LEFT_ROOM):
    fitted = task.fit_plan(plan)
    is_open = inflate_obstacles(fitted, task.get_radius(), task.is_continuous).cells <= EXIT
    distances = GridPlanner(is_open, diagonal=False).compute_distances(
        fitted.get_open_cell(goal, "goal")
    )
    return fitted.cell_size * distances[fitted.get_open_cell(start, "start")]


@pytest.mark.parametrize("first_row", [46, 48])
@pytest.mark.parametrize(
    ("task", "door_width"),
    [
        (EvacuationSettings(exits=LEFT_ROOM, radius=0.2), 9),
        (EvacuationSettings(exits=LEFT_ROOM, radius=0.21), 9),  # needs cells below the file's
        (EvacuationSettings(exits=LEFT_ROOM, radius=0.2, fire={}), 9),
        (EvacuationSettings(exits=LEFT_ROOM), 1),
        (MazeSettings(exits=LEFT_ROOM, radius=0.2), 9),
        (MazeSettings(view=5, radius=0.2), 9),
        (FireSettings(exits=LEFT_ROOM, mission=True), 8),
        (SourceSettings(start_distance=2), 4),
    ],
)
def test_default_cell_size_keeps_a_narrow_door_open(task, door_width, first_row):
    plan = make_two_room_plan((first_row, first_row + door_width))
    assert compute_path_length(task, plan) < 8.5


@pytest.mark.parametrize(
    "task",
    [
        EvacuationSettings(exits=LEFT_ROOM, radius=0.2),
        MazeSettings(exits=LEFT_ROOM, radius=0.2),
        FireSettings(exits=LEFT_ROOM, mission=True),
        SourceSettings(start_distance=2),
    ],
)
def test_default_cell_size_is_unchanged_where_it_closes_nothing(task):
    assert task.fit_plan(make_two_room_plan((30, 70))).cell_size == task.finest_default_cell


def test_door_is_kept_although_a_detour_exists():
    plan = make_two_room_plan((0, 20), (86, 95))
    task = MazeSettings(exits=(2, 0.5), radius=0.2)
    assert compute_path_length(task, plan, (4, 0.5), (2, 0.5)) < 2.5
    assert select_query_cell_size(plan, [0.25, 0.05], 0.2, (90, 80), (90, 40)) == 0.05
    assert select_query_cell_size(plan, [0.25, 0.05], 0.2, (10, 80), (10, 40)) == 0.25


def test_door_is_kept_although_each_room_has_an_exit():
    task = EvacuationSettings(exits=[LEFT_ROOM, (9, 4)], radius=0.2, fire={})
    assert compute_path_length(task, make_two_room_plan((46, 55))) < 8.5


def test_door_of_a_small_room_is_kept_in_a_large_building():
    cells = np.zeros((300, 300), np.uint8)
    cells[:32, :32] = WALL
    cells[:30, :30] = cells[11:20, 30:32] = FREE
    plan, task = FloorPlan(cells, 0.05, (0, 0, 0)), MazeSettings(exits=(9, 9), radius=0.2)
    assert np.isfinite(compute_path_length(task, plan, (0.7, 14.3), (9, 9)))


def test_start_beside_a_wall_refines_the_default_cell_size():
    task = MazeSettings(exits=LEFT_ROOM, starts=(3.12, 4))
    assert np.isfinite(compute_path_length(task, make_two_room_plan((30, 70)), (3.12, 4)))


def test_explicit_cell_size_and_version_1_plan_are_not_refined():
    plan, task = make_two_room_plan((46, 55)), MazeSettings(exits=LEFT_ROOM, radius=0.2)
    assert task.model_copy(update={"cell_size": 0.25}).fit_plan(plan).cell_size == 0.25
    assert (
        task.fit_plan(pickle.loads(pickle.dumps(replace(plan, is_version_1=True)))).cell_size
        == 0.25
    )


def test_character_plan_is_subdivided_for_a_continuous_robot_and_keeps_its_coordinates():
    plan = make_plan("....#....", "....#....", "E........", "....#....", "....#....")
    envs = gymnasium.make_vec("wayout/Evacuation-v0", map=plan, radius=0.05)
    envs.reset(seed=0, options={"start": (7, 2)})
    assert envs.plan.from_grid(envs.get_poses()[0, :2]).tolist() == [7, 2]
    assert envs.plan.width * envs.plan.cell_size == 9 * 0.25


def test_continuous_robot_passes_a_door_between_two_cell_centres():
    plan = make_plan(*["......#......"] * 2, "E............", "." * 13, *["......#......"] * 2)
    assert EvacuationSettings(radius=0.18).compute_reachability(plan).unreachable_fraction < 0.05


def test_source_task_is_refused_if_no_permitted_grid_connects_it(monkeypatch):
    monkeypatch.setattr("wayout.envs.source_seeking.config.MAX_SOURCE_CELLS", 1000)
    with pytest.raises(wayout.InputError, match=r"disconnect \d+\.\d% of the free area"):
        SourceSettings(start_distance=2).fit_plan(make_two_room_plan((41, 43)))


def test_step_counts_match_grid_planner():
    is_open = np.random.default_rng(0).random((20, 30)) < 0.7
    is_open[3, 4] = True
    expected = GridPlanner(is_open, diagonal=False).compute_distances((3, 4))
    step_counts = compute_step_counts(is_open, (np.array([3]), np.array([4])))
    assert (step_counts == np.nan_to_num(expected, posinf=-1)).all()


@pytest.mark.parametrize(
    "task",
    [
        EvacuationSettings(exits=(1, 1), fire={}, radius=0.1),
        MazeSettings(exits=(1, 1)),
        MazeSettings(view=5),
        FireSettings(exits=(1, 1), victim=(9, 9)),
        SourceSettings(),
    ],
)
def test_oversized_plan_is_refused_before_any_search(task, monkeypatch):
    monkeypatch.delattr("wayout.envs.maps.cell_size.compute_step_counts")
    with pytest.raises(wayout.InputError, match=r"25,000,000 .*cells are past .* limit"):
        task.fit_plan(FloorPlan(np.zeros((5000, 5000), np.uint8)))
