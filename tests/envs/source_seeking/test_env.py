import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plans import make_plan, random_plans

import wayout
from wayout.envs.maps.floor_plan import EXIT

ENV_ID = "wayout/SourceSeeking-v0"
NOISELESS = {"noise_mean": 0, "noise_variance": 0}


def test_starts_sources_and_noise_follow_their_distributions():
    envs = gymnasium.make_vec(ENV_ID, 20_000)
    observations = envs.reset(seed=0)[0]
    sources = envs.plan.from_grid(envs.sources)
    distances = np.linalg.norm(observations[:, :2] - sources, axis=1)
    assert distances.min() >= 10 - 1e-5
    for axis in sources.T:
        counts = np.histogram(axis, 6, (1, 19))[0]
        assert counts.sum() == 20_000
        np.testing.assert_allclose(counts, 20_000 / 6, rtol=0.06)
    noise = observations[:, 2] - 100 / (1 + distances**2)
    expected = np.hypot(*np.random.default_rng(0).normal(1, 1.7**0.5, (2, 200_000)))
    quantiles = [0.05, 0.5, 0.95]
    np.testing.assert_allclose(
        np.quantile(noise, quantiles), np.quantile(expected, quantiles), atol=0.05
    )


def test_moves_are_a_metre_long_and_clipped_to_the_field():
    env = gymnasium.make(ENV_ID)
    for action in range(8):
        env.reset(options={"start": (19.5, 5), "source": (2, 2)})
        angle = np.radians(45 * action)
        expected = min(19.5 + np.cos(angle), 20), 5 + np.sin(angle)
        np.testing.assert_allclose(env.step(action)[0][:2], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("law", "reading"),
    [("inverse_square", 20), ("inverse", 100 / 3), ("exponential", 100 / np.e**2)],
)
def test_the_signal_follows_its_law_and_the_source_is_found_within_a_metre(law, reading):
    env = gymnasium.make(ENV_ID, signal_law=law, **NOISELESS)
    env.reset(options={"start": (7, 10), "source": (10, 10)})
    observation, reward, terminated, _, _ = env.step(0)
    assert (observation[2], reward, terminated) == (pytest.approx(reading), -1, False)
    _, reward, terminated, _, info = env.step(0)
    assert (reward, terminated, info["shortest"], info["travelled"]) == (-1, True, 2, 2)


def test_a_wall_blocks_moves_weakens_the_signal_and_lengthens_the_route():
    plan = make_plan(".#.", ".#.", "...")
    env = gymnasium.make(
        ENV_ID, map=plan, start_distance=1, source_margin=0, found_within=2, **NOISELESS
    )
    before = env.reset(options={"start": (0, 0), "source": (2, 0)})[0]
    after, _, terminated, _, info = env.step(0)
    assert before.tolist() == after.tolist() == [0.5, 2.5, 10]
    assert (terminated, info["shortest"]) == (False, 4)


@given(random_plans(), st.integers(0, 99))
def test_no_move_crosses_a_wall(plan, seed):
    settings = {"start_distance": 0, "source_margin": 0, "found_within": 1e-6, "step_length": 1.7}
    envs = gymnasium.make_vec(ENV_ID, 8, map=plan, **settings)
    envs.reset(seed=seed)
    for actions in np.random.default_rng(seed).integers(8, size=(12, 8)):
        before = envs.get_poses()
        envs.step(actions)
        assert (
            plan.cells[envs.motion.get_cells(np.linspace(before, envs.get_poses(), 99))] <= EXIT
        ).all()


@pytest.mark.parametrize(
    "settings",
    [{"start_distance": 30}, {"start_distance": 15, "source": (10, 10)}, {"source_margin": 10}],
)
def test_infeasible_start_distance_is_refused(settings):
    with pytest.raises(wayout.InputError, match="start_distance"):
        gymnasium.make(ENV_ID, **settings)
