import gymnasium
import numpy as np
import pytest
from plans import make_plan

import wayout

ENV_ID, STAY, FORWARD = "wayout/Evacuation-v0", [-1, 0], [1, 0]
HALL = make_plan("E" + "." * 39)
FIRE_SETTINGS = {"first_radius": 1, "speed": 0.5, "smoke_lead": 4, "smoke_sight": 2}


def start_episode(plan, start, heading, origin, **fire_settings):
    env = gymnasium.make(
        ENV_ID, map=plan, cell_size=1, ray_angles=[0], fire=FIRE_SETTINGS | fire_settings
    )
    return env, env.reset(options={"start": start, "heading": heading, "fire": origin})[0]


def count_survived_steps(env):
    results = (env.step(np.array(STAY)) for _ in range(200))
    return next(
        step
        for step, result in enumerate(results)
        if result[2] and result[4]["died"] and result[1] == -50
    )


def test_fire_spreads_at_its_rate_and_around_walls():
    assert count_survived_steps(start_episode(HALL, (10, 0), 0, (20, 0))[0]) == 17
    bend = make_plan("E....", "####.", ".....")
    assert count_survived_steps(start_episode(bend, (1, 0), 0, (1, 2))[0]) == 13


@pytest.mark.parametrize(
    ("fire_settings", "expected_metres"),
    [({}, [20, 20, 20, 6.5]), ({"smoke_sight": 5}, [20, 8.5, 20, 9.5])],
)
def test_smoke_ends_a_ray_and_may_hide_the_flames(fire_settings, expected_metres):
    observation = start_episode(HALL, (10, 0), 0, (20, 0), **fire_settings)[1]
    np.testing.assert_allclose(20 * observation[:4], expected_metres, atol=0.6)


def test_observation_without_smoke_has_plain_readings_and_the_pose():
    env, observation = start_episode(HALL, (10, 0), 180, (39, 0))
    np.testing.assert_allclose(observation, [1, 1, 9.5 / 20, 1, 10.5 / 40, 0.5, -1, 0], atol=1e-6)
    results = [env.step(np.array(FORWARD)) for _ in range(19)]
    assert results[-1][1:3] == (200, True)


def test_burning_exit_kills():
    env = start_episode(HALL, (1.2, 0), 180, (0, 0), first_radius=0, speed=0.01)[0]
    assert [env.step(np.array(FORWARD))[1:3] for _ in range(2)] == [(-1, False), (-50, True)]


def test_fire_origin_is_seeded_and_never_on_the_robot():
    envs = gymnasium.make_vec(ENV_ID, 200, fire={})
    envs.reset(seed=0)
    arrival_steps = envs.get_state("fire_arrival_steps", np.arange(200))
    columns, rows = envs.get_poses()[:, :2].astype(int).T
    assert np.array(arrival_steps)[np.arange(200), rows, columns].min() > 0
    assert len({fire.argmin() for fire in arrival_steps}) > 190
    envs.reset(seed=1)
    np.testing.assert_array_equal(envs.get_fire_arrival_steps(0), arrival_steps[1])


def test_smoke_stays_out_of_disconnected_areas():
    observation = start_episode(make_plan("E.......", "########", "E......."), (6, 0), 180, (6, 2))[
        1
    ]
    np.testing.assert_allclose(20 * observation[:4], [20, 20, 5.5, 20])


def test_fire_that_covers_the_plan_is_refused_at_construction():
    with pytest.raises(wayout.InputError, match="no position to start"):
        gymnasium.make(ENV_ID, fire={"first_radius": 100})
