import gymnasium
import numpy as np
import pytest
from scipy import special, stats

import wayout
from wayout.envs.plume.env import compute_hit_probabilities
from wayout.platform.config.loader import load_spec

ENV_ID, UP = "wayout/Plume-v0", 0


def test_hit_probabilities_match_the_benchmark():
    probabilities = compute_hit_probabilities(load_spec("plume-large").task)
    mean = 2 * special.k0(5 / 3) / np.log(6)
    expected = [*stats.poisson.pmf([0, 1, 2], mean), stats.poisson.sf(2, mean)]
    np.testing.assert_allclose(probabilities[:, 52 + 3, 52 - 4], expected)
    assert not probabilities[:, 52, 52].any()


def test_hits_and_sources_follow_their_distributions():
    envs = gymnasium.make_vec(ENV_ID, 40_000)
    initial_observations = envs.reset(seed=0)[0]
    assert (initial_observations[:, :2] == 9).all() and np.mean(
        initial_observations[:, 2] == 2
    ) == pytest.approx(0.15, abs=0.006)
    source_offsets = np.array([envs.get_targets(env)[0] - 9.5 for env in range(envs.num_envs)])
    belief = envs.hit_probabilities[1, 9:-9, 9:-9] / envs.hit_probabilities[1, 9:-9, 9:-9].sum()
    is_adjacent = np.abs(source_offsets[initial_observations[:, 2] == 1]).sum(1) == 1
    assert is_adjacent.mean() == pytest.approx(4 * belief[8, 9], abs=0.01)

    observations, _, terminated, *_ = envs.step(np.full(envs.num_envs, UP))
    np.testing.assert_array_equal(terminated, (source_offsets == (0, -1)).all(1))
    no_hit_probability = np.exp(-special.k0(1) / np.log(2))
    assert np.mean(observations[(source_offsets == (1, -1)).all(1), 2] == 0) == pytest.approx(
        no_hit_probability, abs=0.03
    )


def test_edge_blocks_the_robot_until_truncation():
    env = gymnasium.make(ENV_ID)
    env.reset(
        seed=next(s for s in range(99) if env.reset(seed=s) and is_source_off_center_column(env))
    )
    steps = [env.step(UP) for _ in range(642)]
    assert [step[3] for step in steps] == [False] * 641 + [True]
    assert steps[-1][0][:2].tolist() == [9, 0] and not any(step[2] for step in steps)


def is_source_off_center_column(env):
    return env.unwrapped.vector_env.get_targets(0)[0, 0] != 9.5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"map": "a.txt"}, "no map"), ({"size": 20}, "odd"), ({"first_hit": [0.5]}, "add up to 1")],
)
def test_invalid_settings_are_refused(settings, cause):
    with pytest.raises(wayout.InputError, match=cause):
        gymnasium.make(ENV_ID, **settings)
