import gymnasium
import numpy as np
import pytest
from plans import make_plan

import wayout  # noqa: F401 (it registers the ids)

CORRIDOR = make_plan("#########", "#..!....E", "#########")


def test_rays_read_wall_danger_and_exit():
    env = gymnasium.make("wayout/Evacuation-v0", map=CORRIDOR, ray_angles=[0, 90, 180])
    observation, _ = env.reset(options={"start": (5, 1), "heading": 0})
    expected_metres = [[20, 20, 0.625], [0.125, 20, 20], [1.125, 0.375, 20]]
    np.testing.assert_allclose(observation.reshape(3, 3) * 20, expected_metres, rtol=1e-6)


@pytest.mark.parametrize(
    ("start", "heading", "action", "reward", "terminates"),
    [
        (4, 0, [0, 0], -1, False),
        (5, 45, [1, 1], -2, False),
        (7, 45, [1, -1], 200, True),
        (4, 180, [1, 0], -50, True),
    ],
)
def test_rewards_match_the_paper(start, heading, action, reward, terminates):
    env = gymnasium.make("wayout/Evacuation-v0", map=CORRIDOR, progress_shaping=10)
    env.reset(options={"start": (start, 1), "heading": heading})
    assert env.step(np.array(action, np.float32))[1:3] == (reward, terminates)


def test_shaping_is_the_distance_decrease_and_is_excluded_from_the_reward():
    env = gymnasium.make("wayout/Evacuation-v0", map=CORRIDOR, progress_shaping=10)
    env.reset(options={"start": (4, 1), "heading": 0})
    _, reward, _, _, info = env.step(np.array([1, 0], np.float32))
    assert (reward, info["shaping_reward"]) == (-1, pytest.approx(5))
    assert (info["shortest"], info["travelled"]) == (1, pytest.approx(0.5))
