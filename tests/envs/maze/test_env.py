import gymnasium
import pytest
from plans import make_plan

import wayout

UP, DOWN, LEFT, RIGHT = range(4)


def test_default_maze_matches_the_paper():
    env = gymnasium.make("wayout/Maze-v0")
    assert env.reset()[0].tolist() == [1] + [0] * 15
    assert [env.step(action)[1] for action in (UP, DOWN)] == [-1, -10]
    steps = [env.step(action) for action in (RIGHT, DOWN, DOWN, DOWN, RIGHT, RIGHT)]
    assert [step[0].argmax() for step in steps] == [1, 5, 9, 13, 14, 15]
    assert sum(step[1] for step in steps) == 5
    assert steps[-1][2:4] == (True, False)


def test_episodes_start_only_where_an_exit_can_be_reached():
    envs = gymnasium.make_vec("wayout/Maze-v0", 200, map=make_plan("E..#.", "!.##."))
    assert set(envs.reset(seed=0)[0].argmax(1)) == {1, 2, 6}
    with pytest.raises(wayout.InputError, match=r"no start \(S\) can reach an exit"):
        gymnasium.make("wayout/Maze-v0", map=make_plan("E.#S"))
