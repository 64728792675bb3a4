from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from plans import make_door_arc_plan, make_plan, make_two_room_plan

import wayout
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.fire_rescue.config import FireSettings
from wayout.envs.maps.floor_plan import FREE, UNKNOWN, WALL, FloorPlan
from wayout.envs.maze.config import MazeSettings
from wayout.envs.source_seeking.config import SourceSettings

OUTDOOR_EXIT, INDOOR_EXIT = (38, 16), (10, 10)


def get_fraction(task, plan):
    return task.compute_reachability(plan).unreachable_fraction


def describe_problem(task, plan):
    return task.describe_unreachable_area(plan, task.compute_reachability(plan))


def make_text_plan(*rows):
    return replace(make_plan(*rows), is_image=False)


@pytest.mark.parametrize(
    "task",
    [
        MazeSettings(exits=(1, 2.5)),
        MazeSettings(exits=(1, 2.5), view=5),
        EvacuationSettings(exits=(1, 2.5), radius=0.1),
        FireSettings(exits=(1, 2.5), mission=True),
    ],
)
def test_sealed_room_is_reported_with_a_position_inside(task):
    plan = make_two_room_plan()
    assert get_fraction(task, plan) == pytest.approx(0.7, abs=0.02)
    position = describe_problem(task, plan).split("for example at ")[1].split(", ")[0]
    assert float(position.split(",")[0]) > 4


@pytest.mark.parametrize(("row", "is_refused"), [("E" + "." * 19, False), ("E" + "." * 18, True)])
def test_limit_is_five_percent(row, is_refused):
    assert bool(describe_problem(MazeSettings(), make_text_plan(row + "#."))) == is_refused


@pytest.mark.parametrize("barrier", "#!x")
def test_each_marked_start_must_reach_an_exit(barrier):
    plan = make_text_plan("E" + "S" * 40 + barrier + "S")
    assert "the start at 42,0 cannot" in describe_problem(MazeSettings(), plan)


def test_start_that_the_robot_does_not_fit_on_is_refused():
    task = MazeSettings(exits=(1, 2.5), starts=[(8, 2.5), (3.15, 4)], radius=0.2, cell_size=0.05)
    assert "the start at 3.1" in describe_problem(task, make_two_room_plan((30, 70)))


def test_start_area_that_includes_a_sealed_room_is_refused():
    task = MazeSettings(exits=(1, 2.5), starts={"rectangle": [[0, 0], [10, 5]]})
    assert "the start at" in describe_problem(task, make_two_room_plan())


@pytest.mark.parametrize("margin", [4, 200])
def test_margin_of_a_drawing_does_not_hide_a_sealed_room(margin):
    assert get_fraction(MazeSettings(exits=(1, 1)), make_door_arc_plan(margin)) == 1


def test_exterior_of_a_drawing_does_not_count():
    plan, task = make_door_arc_plan(), MazeSettings(exits=INDOOR_EXIT)
    assert get_fraction(task, plan) == 0
    assert get_fraction(task, replace(plan, cells=plan.cells[4:-4])) == 0  # cropped to the walls
    assert get_fraction(task, replace(plan, is_image=False)) > 0.4


def test_floor_around_an_exit_in_a_pocket_is_not_an_exterior():
    cells = np.pad(np.pad(np.zeros((3, 3), np.uint8), 1, constant_values=WALL), 20)
    assert get_fraction(MazeSettings(exits=(22, 22)), FloorPlan(cells)) > 0.99


@pytest.mark.parametrize(("origin", "cell_size"), [(None, 1.0), ((0, 0, 0), 0.1)])
def test_cavity_of_a_wall_does_not_count(origin, cell_size):
    cells = np.zeros((30, 30), np.uint8)
    for value, width in ((WALL, 1), (FREE, 3), (WALL, 1)):
        cells = np.pad(cells, width, constant_values=value)
    task = EvacuationSettings(exits=(2, 2) if origin else (20, 20))
    assert get_fraction(task, FloorPlan(cells, cell_size, origin)) == 0


def test_narrow_corridors_count_in_a_plan_of_narrow_corridors():
    plan = make_plan("##########", "#E...#...#", "##########")
    assert get_fraction(MazeSettings(), plan) == 0.5


def test_wing_that_explicit_cells_block_entirely_counts():
    cells = np.zeros((100, 400), np.uint8)
    cells[::16, 100:] = WALL
    task = MazeSettings(exits=(1, 2.5), cell_size=1)
    assert get_fraction(task, FloorPlan(cells, 0.05, (0, 0, 0))) > 0.5


@pytest.mark.parametrize(
    "remedy",
    [
        {"openings": (35, 16)},
        {"openings": {"rectangle": [[33, 13], [37, 18]]}},
        {"min_wall_thickness": 2},
    ],
)
def test_remedy_opens_a_drawn_door_and_no_other_wall(remedy):
    plan, task = make_door_arc_plan(), MazeSettings(exits=OUTDOOR_EXIT, **remedy)
    assert get_fraction(task, plan) == 0
    rows, columns = np.nonzero((plan.cells == WALL) & (task.fit_plan(plan).cells != WALL))
    assert set(columns) == {35} and set(rows) <= set(range(12, 20))


def test_marked_starts_accept_a_sealed_room_and_keep_its_fraction():
    task, plan = MazeSettings(exits=OUTDOOR_EXIT, starts=(1, 1)), make_door_arc_plan()
    assert describe_problem(task, plan) is None and get_fraction(task, plan) == 1


def test_point_opening_on_a_ros_map_clears_walls_and_unknown_space():
    plan = make_two_room_plan()
    plan.cells[:, 61] = UNKNOWN
    assert get_fraction(MazeSettings(exits=(1, 2.5), openings=(3.05, 2.5), radius=0.2), plan) == 0
    fitted = SourceSettings(openings=(3.05, 2.5), start_distance=2).fit_plan(plan)
    assert fitted.get_open_cell((3.05, 2.5), "door")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"openings": (1, 1)}, "opening at 1,1 covers no wall"),
        ({"openings": (99, 1)}, "opening 99,1 is off the plan"),
        ({"openings": (35.5, 16)}, "whole column and row"),
        ({"min_wall_thickness": 3}, "would remove every wall"),
    ],
)
def test_ineffective_remedy_is_refused(settings, message):
    with pytest.raises(wayout.InputError, match=message):
        MazeSettings(exits=OUTDOOR_EXIT, **settings).fit_plan(make_door_arc_plan())


def test_gymnasium_make_refuses_a_map_file_with_a_sealed_room():
    Path("plan.txt").write_text("E..#..")
    with pytest.raises(wayout.InputError, match=r"50\.0% of the free area"):
        gymnasium.make("wayout/Maze-v0", map="plan.txt")
