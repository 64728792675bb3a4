import gymnasium
import numpy as np
import pytest
from plans import make_plan

import wayout
from wayout.envs.fire_rescue.actions import AHEAD, REPORT_EMPTY

ENV_ID = "wayout/FireRescue-v0"
FORWARD, BACK, LEFT, RIGHT = range(4)
HALL = make_plan("E.....#", "###x#!#")


def test_default_scene_matches_the_paper():
    env = gymnasium.make(ENV_ID)
    frames, _ = env.reset(seed=0)
    assert (frames.shape, frames.dtype) == ((100, 100, 3), np.uint8)
    actions = [
        LEFT,
        FORWARD,
        FORWARD,
        RIGHT,
        RIGHT,
        FORWARD,
        FORWARD,
        FORWARD,
        RIGHT,
        RIGHT,
        FORWARD,
    ]
    steps = [env.step(action) for action in actions]
    # First the plan's edge, and later a cell that only looks free.
    assert [step[1] for step in steps] == [0, 0, 0, 0, 0, 0, 0, -1, 0, 0, 1]
    assert [step[2] for step in steps] == [False] * 10 + [True]
    assert steps[-1][4]["travelled"] == steps[-1][4]["shortest"] == 9
    np.testing.assert_array_equal(steps[3][0][..., :2], steps[2][0][..., 1:])
    assert (steps[3][0][..., 2] != steps[2][0][..., 2]).mean() > 0.5


def test_robot_faces_the_direction_of_its_last_move():
    env = gymnasium.make(ENV_ID, map=HALL, mission=True, noise=0, fire=False)
    env.reset(seed=0)
    moves = (FORWARD, FORWARD, RIGHT, BACK)
    observations = [env.step(action)[0] for action in moves]
    assert [observation["pose"].tolist() for observation in observations] == [
        [1, 0, 0],
        [2, 0, 0],
        [2, 0, 0],
        [1, 0, 1],
    ]
    np.testing.assert_array_equal(observations[0]["looks"][0], observations[3]["looks"][2])
    np.testing.assert_array_equal(
        observations[3]["looks"][AHEAD], observations[3]["frames"][..., 2]
    )


@pytest.mark.parametrize(
    ("victim", "action", "reward", "is_false_report"),
    [
        ((3, 0), REPORT_EMPTY + 1 + 3, 1, False),
        ((3, 0), REPORT_EMPTY + 1 + 4, -1, True),
        ((3, 0), REPORT_EMPTY, -1, False),
        ("none", REPORT_EMPTY, 1, False),
        ("none", REPORT_EMPTY + 1, -1, True),
    ],
)
def test_a_report_ends_a_mission(victim, action, reward, is_false_report):
    env = gymnasium.make(ENV_ID, map=HALL, mission=True, victim=victim)
    env.reset(seed=0)
    _, actual_reward, terminated, _, info = env.step(action)
    assert (actual_reward, terminated, info["is_success"]) == (reward, True, reward > 0)
    assert (info["is_false_report"], info["died"]) == (is_false_report, False)


def test_a_mission_lasts_four_steps_per_free_cell_and_fire_kills():
    env = gymnasium.make(ENV_ID, map=HALL, mission=True)
    env.reset(seed=0)
    assert [env.step(LEFT)[3] for _ in range(24)] == [False] * 23 + [True]
    env.reset(options={"start": (5, 0)})
    assert env.step(RIGHT)[4]["died"]


def render_victim_difference(column, row=0, plan=HALL, **settings):
    """Returns the pixel difference that a victim makes to the first frame of 20 scenes."""
    scene = {"map": plan, "mission": True, "noise": 0, "clutter": 0} | settings
    frames = [
        gymnasium.make_vec(ENV_ID, 20, victim=victim, **scene).reset(seed=0)[0]["looks"][:, AHEAD]
        for victim in ((column, row), "none")
    ]
    return np.abs(frames[0].astype(int) - frames[1])


def test_victim_shrinks_with_distance_fades_in_smoke_and_is_occluded_by_walls():
    near, far = render_victim_difference(2), render_victim_difference(4)
    assert 3 < (near > 0).sum() / (far > 0).sum() < 5
    assert len({(image > 0).sum() for image in near}) > 15
    assert 0 < render_victim_difference(2, smoke="heavy").sum() < 0.2 * near.sum()
    assert not render_victim_difference(2, plan=make_plan("E#.", "...")).any()
    assert render_victim_difference(2, plan=make_plan("Ex.", "...")).any()


def test_victim_is_sampled_from_all_reachable_cells():
    envs = gymnasium.make_vec(ENV_ID, 60, map=make_plan("E..x.", "#.#!."), mission=True)
    envs.reset(seed=0)
    victim_cells = {tuple(envs.unwrapped.get_targets(index)[0] - 0.5) for index in range(60)}
    assert victim_cells == {(1, 0), (2, 0), (1, 1)}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"victim": "3,0"}, "victim 3,0 is in a wall"),
        ({"victim": "12,0"}, "victim 12,0 is off the plan"),
        ({"victim": "0,0"}, "is in an exit"),
        ({"victim": "2,0", "map": make_plan("E#.", ".#.")}, "victim 2,0 is cut off from the exit"),
        ({"victim": "somewhere"}, "expected X,Y, random or none"),
        ({"map": HALL}, "marks 0 people"),
        ({"smoke": "thick"}, "expected none, light, heavy"),
    ],
)
def test_invalid_settings_are_refused(settings, cause):
    with pytest.raises(wayout.InputError, match=cause):
        gymnasium.make(ENV_ID, **settings)
