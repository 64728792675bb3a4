from pathlib import Path

import pytest
from navigation_files import SCENARIO_HEADER, write_room, write_scenarios

from wayout.common.errors import InputError
from wayout.envs.navigation.readers import read_pedestrians, read_scenarios


def read_tracks(rows):
    Path("people.csv").write_text("time,person,x,y\n" + rows)
    return [track.tolist() for track in read_pedestrians(Path("people.csv"))]


def test_tracks_depend_on_neither_order_nor_ids():
    expected = [[[0, 1, 2], [1, 3, 4]], [[0, 5, 6], [2, 7, 8]]]
    assert read_tracks("0,1,1,2\n0,2,5,6\n1,1,3,4\n2,2,7,8\n") == expected
    assert read_tracks("0,ann,5,6\n2,ann,7,8\n0,bo,1,2\n1,bo,3,4\n") == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a,0,0\n0,b,0,0\n0.5,a,0,0", "line 4: time 0.5 of person a goes backwards .* line 2"),
        ("1,a,0,0\n1.0,a,0,1", "line 3: time 1.0 of person a repeats 1 on line 2"),
        ("1,,0,0", "line 2: person is empty"),
        ("1,a,0,0\n2,b,0,0", "no person has more than one row"),
    ],
)
def test_invalid_tracks_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        read_tracks(rows)


def test_scenarios_share_a_map_that_is_relative_to_the_file():
    path = write_scenarios()
    path.write_text(path.read_text().replace("maps/room", r".\maps\room", 1))
    first, _, last = read_scenarios(path)
    assert first.plan is last.plan
    assert first.plan.width == 24
    assert last[2:] == ((1, 1.5, 3.14), (4, 1.5), 3)
    assert last.name == f"{path}, line 4"


def test_scenarios_are_cached_until_a_map_changes():
    path = write_scenarios()
    assert read_scenarios(path)[0].plan is read_scenarios(path)[0].plan
    write_room("data/maps/room.yaml", width=30)
    assert read_scenarios(path)[0].plan.width == 30


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("room.yaml,0.1,1,0,4,1,3", "start 0.1,1 is in a wall"),
        ("room.yaml,1,1,0,99,1,3", "goal 99,1 is off the plan"),
        ("room.yaml,1,1,90,4,1,3", "start_yaw must be in radians"),
        ("room.yaml,1,1,0,4,1,0", "reference_length must be positive"),
        ("other.yaml,1,1,0,4,1,3", "other.yaml: no such file"),
    ],
)
def test_invalid_scenario_is_refused_with_its_line(row, message):
    write_room("room.yaml")
    Path("scenarios.csv").write_text(SCENARIO_HEADER + row)
    with pytest.raises(InputError, match=f"scenarios.csv, line 2: {message}"):
        read_scenarios(Path("scenarios.csv"))
