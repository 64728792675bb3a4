from contextlib import contextmanager

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from support import are_equal

import wayout
from wayout.algos import DSMCTSConfig
from wayout.algos.baselines.registry import make_baseline
from wayout.algos.estimation.plume_belief import PlumeBelief
from wayout.envs.core.task_info import get_task_info
from wayout.envs.plume.config import PlumeSettings
from wayout.envs.plume.env import compute_hit_probabilities, get_neighbor
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.evaluator import Evaluator, compute_metrics, make_episode_seeds

ENV_ID, ENV_INDICES, ROOT_PATH = "wayout/Plume-v0", np.zeros(1, int), np.empty((1, 0), np.int64)
SMALL_PLUME = PlumeSettings(size=7)
STEPS = st.lists(st.tuples(st.integers(0, 3), st.sampled_from([0, 0, 0, 1, 2])), max_size=6)


def make_observations(steps):
    """Returns the initial observation, and one after each (move, hits) of `steps`."""
    observations = [(3, 3, 1)]
    for move, hits in steps:
        column, row, _ = observations[-1]
        observations.append((*get_neighbor(row, column, move, 7)[::-1], hits))
    return np.array(observations, np.float32)


def compute_likelihood(observations):
    """Returns the probability of `observations` for each source cell [row, column]."""
    windows = [
        compute_hit_probabilities(SMALL_PLUME)[hits, 6 - y : 13 - y, 6 - x : 13 - x]
        for x, y, hits in observations.astype(int)
    ]
    return np.prod(windows, axis=0)


def compute_features(observations, path=ROOT_PATH):
    belief = PlumeBelief(SMALL_PLUME)
    for observation in observations:
        belief.observe(observation[None], ENV_INDICES)
    return belief.compute_features(ENV_INDICES, path)


def make_task_info(**settings):
    return get_task_info(gymnasium.make_vec(ENV_ID, 1, **{"size": 7} | settings))


@given(STEPS)
def test_node_probabilities_match_the_posterior_after_its_path(steps):
    observations = make_observations(steps)
    path = np.array([[3 * move + hits for move, hits in steps]], np.int64)
    _, _, probabilities = compute_features(observations[:1], path)
    np.testing.assert_allclose(probabilities, compute_features(observations)[2], atol=1e-5)
    evidence = compute_likelihood(observations).sum()
    for move, hits in np.ndindex(4, 3):
        expected = compute_likelihood(make_observations([*steps, (move, hits)])).sum() / evidence
        assert probabilities[0, move, hits] == pytest.approx(expected, abs=1e-5)


def test_features_are_invariant_under_reflections():
    original = make_observations([(0, 0), (3, 1), (3, 0)])
    expected = compute_features(original)[0]
    for reflected in (original[:, [1, 0, 2]], abs(original - (6, 0, 0)), abs(original - (6, 6, 0))):
        np.testing.assert_allclose(compute_features(reflected)[0], expected, atol=1e-4)
    assert not np.allclose(compute_features(original[:-1])[0], expected, atol=0.1)


@given(STEPS)
def test_infotaxis_minimizes_expected_entropy(steps):
    agent, observations = make_baseline("infotaxis", make_task_info()), make_observations(steps)
    action = [agent.act(observation) for observation in observations][-1]
    evidence, entropies = compute_likelihood(observations).sum(), {}
    for move in range(4):
        futures = [make_observations([*steps, (move, hits)]) for hits in range(3)]
        if (futures[0][-1, :2] != observations[-1, :2]).any():
            joints = [compute_likelihood(future).ravel() / evidence for future in futures]
            entropies[move] = sum(joint.sum() * entropy(joint) for joint in joints)
    assert entropies[action] == pytest.approx(min(entropies.values()))


def test_infotaxis_matches_the_published_mean():
    evaluator = Evaluator(PlumeSettings(), 10_000)
    agent = make_baseline("infotaxis", evaluator.task_info)
    records = evaluator.run_episodes(agent, make_episode_seeds(0, 10_000))
    assert compute_metrics(records)["mean_steps"] == pytest.approx(13.76, abs=0.45)


@contextmanager
def build_algorithm(seed=0, **overrides):
    settings = load_spec("plume").algorithm.model_dump(exclude={"name"})
    settings |= {"hidden": [32], "envs_per_runner": 64, "rollout_steps": 4, "replay_size": 2000}
    settings |= {"rap_every": 256, "rap_batch": 64, "rap_lr": 3e-3, "simulations": 8}
    config = DSMCTSConfig().environment(ENV_ID, env_config={"size": 7}).debugging(seed=seed)
    algorithm = config.training(**settings | overrides).build_algo()
    yield algorithm
    algorithm.stop()


def test_training_approaches_infotaxis():
    evaluator, seeds = Evaluator(SMALL_PLUME, 1000), make_episode_seeds(0, 1000)
    with build_algorithm(steps_per_iteration=40_000) as algorithm:
        agents = [algorithm.export_policy(), algorithm.train() and algorithm.export_policy()]
    agents.append(make_baseline("infotaxis", evaluator.task_info))
    untrained, trained, infotaxis = (
        compute_metrics(evaluator.run_episodes(agent, seeds))["episode_length"] for agent in agents
    )
    assert trained < min(untrained - 0.3, 1.05 * infotaxis)


def test_restored_algorithm_continues_exactly(tmp_path):
    with build_algorithm() as original, build_algorithm(seed=1) as restored:
        original.train()
        original.save_checkpoint(tmp_path)
        restored.load_checkpoint(tmp_path)
        original.train(), restored.train()
        assert are_equal(restored.get_training_state(), original.get_training_state())


def test_policy_keeps_its_training_law_under_other_plume_settings():
    with build_algorithm() as algorithm:
        policy = algorithm.export_policy()
    observations = make_observations([(0, 0), (3, 1)])

    def compute_q_values():
        policy.reset()
        return [policy.plan_step(observation[None]).q_values[0, 0] for observation in observations]

    expected = compute_q_values()
    policy.set_task_info(make_task_info(emission_rate=5, dispersion_length=3, first_hit=[0.5, 0.5]))
    np.testing.assert_array_equal(compute_q_values(), expected)
    assert policy.get_state()["plume"]["emission_rate"] == 1


@pytest.mark.parametrize("settings", [{"size": 9}, {"first_hit": [0.8, 0.15, 0.05]}])
def test_policy_rejects_a_plume_of_other_dimensions(settings):
    with build_algorithm() as algorithm:
        policy = algorithm.export_policy()
    with pytest.raises(wayout.InputError, match=r"trained with task\.size=7 and 2 values"):
        policy.set_task_info(make_task_info(**settings))
