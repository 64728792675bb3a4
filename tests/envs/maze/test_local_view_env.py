import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plans import make_plan
from scipy import ndimage
from support import PROJECT_ROOT

import wayout
from wayout.envs.core.plotting import draw_plan
from wayout.envs.maps.generators import generate_plan
from wayout.envs.maze.config import MazeSettings

ENV_ID, (UP, DOWN, LEFT, RIGHT) = "wayout/Maze-v0", range(4)
SPLITS = ("training", "validation", "test")


@given(st.sampled_from(["rooms", "maze", "clutter"]), st.integers(12, 70), st.integers(0, 2**32))
def test_generated_plan_is_seeded_and_has_a_large_component(kind, side, seed):
    first, second = (
        generate_plan(kind, (side, side), np.random.default_rng(seed)) for _ in range(2)
    )
    assert first.compute_fingerprint() == second.compute_fingerprint() and first.cells.shape == (
        side,
        side,
    )
    sizes = np.bincount(ndimage.label(first.cells == 0)[0].ravel())[1:]
    assert sizes.max() >= side**2 / 8 and (kind != "maze" or len(sizes) == 1)


def test_observation_has_the_blocked_cells_and_the_goal_offset():
    env = gymnasium.make(ENV_ID, view=3, map=make_plan(".#..", "x.!.", "...."))
    observation = env.reset(options={"start": (1, 1), "goal": (3, 0)})[0]
    assert observation.tolist() == [0, 1, 0, 0, 0, 1, 0, 0, 0, 2, -1]
    steps = [env.step(move) for move in (LEFT, DOWN, DOWN, RIGHT, RIGHT, UP, UP)]
    assert [step[1] for step in steps] == [-10, -1, -1, -1, -1, -1, 10]
    assert steps[1][0].tolist() == [0, 0, 1, 0, 0, 0, 1, 1, 1, 2, -2]
    assert steps[-1][2] and (steps[-1][4]["shortest"], steps[-1][4]["travelled"]) == (5, 5)


def test_starts_and_goals_are_random_unless_exits_are_named():
    plan = make_plan("E..#.", "...##")
    goal_offsets = gymnasium.make_vec(ENV_ID, 500, view=3, map=plan).reset(seed=0)[0][:, -2:]
    assert (
        len(np.unique(goal_offsets, axis=0)) == 14
    )  # all nonzero offsets within the large component
    envs = gymnasium.make_vec(ENV_ID, 100, view=3, map=make_plan("...#.", "...#."), exits=[(2, 1)])
    envs.reset(seed=0)
    assert {tuple(envs.get_targets(env)[0]) for env in range(100)} == {(2.5, 1.5)}


def get_played_fingerprints(**arguments):
    envs = gymnasium.make_vec(ENV_ID, 60, view=3, **arguments)
    envs.reset(seed=0)
    return {envs.get_plan(env).compute_fingerprint() for env in range(60)}


def test_each_split_has_its_own_generated_plans():
    played = [get_played_fingerprints(split=split) for split in SPLITS]
    assert len(set.union(*played)) == 180


def test_directory_splits_are_disjoint():
    shutil.copytree(PROJECT_ROOT / "examples/office", "maps/office")
    draw_plan(make_plan("..."), Path("maps/0.png"), "A preview")
    shutil.copy("maps/0.png", "maps/office/map.png")
    shutil.copytree(PROJECT_ROOT / "tests/fixtures/version-1/maze", "maps/runs/maze")
    for index in range(5):
        Path(f"maps/{index}.txt").write_text("." * (3 + index))
    shutil.copy("maps/0.txt", "maps/0 copy.TXT")
    Path("maps/._0.txt").write_bytes(b"\0\5\26\7\xff")
    Path("maps/README.txt").write_text("Our floors")
    played = [get_played_fingerprints(map="maps", split=split) for split in SPLITS]
    assert [len(fingerprints) for fingerprints in played] == [4, 1, 1]
    assert set.union(*played) == get_played_fingerprints(map="maps", split="all")
    assert get_played_fingerprints(map="maps") == played[0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"view": 4}, "odd"),
        ({"view": 3, "map": "maps"}, "takes 3 different plans"),
        ({"view": 3, "exits": "1,1"}, "positions on one plan"),
        ({"map": "maps"}, "is a directory"),
        ({"view": 3, "map": "maps/a.txt"}, "no path leads from a start to another cell"),
    ],
)
def test_invalid_settings_are_refused(settings, cause):
    Path("maps").mkdir()
    Path("maps/a.txt").write_text(".#.")
    with pytest.raises(wayout.InputError, match=cause):
        gymnasium.make(ENV_ID, **settings)


def test_settings_keep_their_first_snapshot_of_a_directory():
    Path("maps").mkdir()
    for index in range(3):
        Path(f"maps/{index}.txt").write_text("." * (3 + index))
    task = MazeSettings(view=3, map="maps")
    checked = task.read_maps().keys()
    Path("maps/late.txt").write_text("." * 9)
    assert task.for_split("all").get_active_maps().keys() == checked
    assert "late.txt" in MazeSettings(view=3, map="maps").read_maps()


def test_explicit_split_overrides_the_default_split():
    assert MazeSettings(view=3).for_split("test").split == "test"
    assert MazeSettings(view=3, split="all").for_split("test").split == "all"


def test_enclosed_building_is_played_although_its_exterior_is_larger():
    plan = make_plan(".......", ".#####.", ".#...#.", ".#####.", ".......")
    envs = gymnasium.make_vec(ENV_ID, 300, view=3, map=plan)
    envs.reset(seed=0)
    assert [3.5, 2.5] in envs.get_poses().tolist()


def test_generated_plans_have_a_path_for_a_wide_robot():
    envs = gymnasium.make_vec(ENV_ID, 40, view=3, cell_size=0.25, radius=0.2)
    assert envs.reset(seed=0)[0][:, -2:].any(1).all()
