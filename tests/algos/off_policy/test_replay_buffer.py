import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayout.algos.core.sample_batch import SampleBatch
from wayout.algos.dqn.settings import DQNSettings
from wayout.algos.off_policy.replay_buffer import ReplayBuffer

NOT_DONE, TERMINATED, TRUNCATED = range(3)


def make_replay_buffer(outcomes, env_count=1, fragment_length=100, **settings):
    """Step t of env e has observation 1000 e + t and reward t. A final observation adds 0.5."""
    settings = DQNSettings(**{"gamma": 0.5, "batch_size": 8} | settings)
    replay = ReplayBuffer(settings, np.zeros(1, np.float32), np.zeros(1, np.int64), 0)
    outcomes = np.tile(np.array(outcomes)[:, None], env_count)
    times = np.indices(outcomes.shape)[0]
    observation = (times + 1000 * np.arange(env_count)).astype(np.float32)[..., None]
    next_observation = (
        observation + np.where(outcomes == NOT_DONE, 1, 0.5).astype(np.float32)[..., None]
    )
    is_first = np.roll(outcomes != NOT_DONE, 1, axis=0) | (times == 0)
    arrays = (
        observation,
        times[..., None],
        times * 1.0,
        next_observation,
        is_first,
        outcomes == TERMINATED,
    )
    for start in range(0, len(outcomes), fragment_length):
        replay.add(
            1, SampleBatch(*(array[start : start + fragment_length] for array in arrays), [])
        )
    return replay


@given(
    st.lists(st.sampled_from([NOT_DONE] * 4 + [TERMINATED, TRUNCATED]), min_size=1, max_size=40),
    st.integers(1, 3),
    st.integers(1, 7),
    st.integers(1, 4),
    st.integers(12, 60),
    st.booleans(),
)
def test_samples_are_true_n_step_returns(
    outcomes, env_count, fragment_length, n_step, capacity, prioritised
):
    replay = make_replay_buffer(
        outcomes,
        env_count,
        fragment_length,
        n_step=n_step,
        replay_size=capacity,
        prioritised=prioritised,
    )
    for observation, action, n_step_return, discount, next_observation in zip(
        *replay.sample()[:5], strict=True
    ):
        start = last = int(observation) % 1000
        while last + 1 < min(start + n_step, len(outcomes)) and outcomes[last] == NOT_DONE:
            last += 1
        assert action == start
        assert n_step_return == sum(0.5 ** (time - start) * time for time in range(start, last + 1))
        assert discount == (0 if outcomes[last] == TERMINATED else 0.5 ** (last - start + 1))
        assert next_observation - observation == last - start + (
            1 if outcomes[last] == NOT_DONE else 0.5
        )


def test_priorities_set_frequencies_and_weights():
    settings = {"prioritised": True, "priority_alpha": 1, "priority_beta": 1, "batch_size": 4000}
    replay = make_replay_buffer([NOT_DONE] * 2, **settings)
    replay.update_priorities(1 + 2 * replay.sample().observations.numpy())
    batch = replay.sample()
    is_second = batch.observations == 1
    assert is_second.float().mean().item() == pytest.approx(0.75, abs=0.02)
    assert batch.weights[is_second].mean().item() == pytest.approx(1 / 3, abs=1e-4)
    assert batch.weights[~is_second].mean().item() == 1


@given(
    st.lists(st.sampled_from([NOT_DONE] * 4 + [TERMINATED]), min_size=1, max_size=40),
    st.integers(1, 3),
    st.integers(1, 3),
    st.integers(40, 90),
    st.booleans(),
    st.booleans(),
)
def test_frame_stacks_are_rebuilt_from_single_frames(
    outcomes, env_count, n_step, capacity, prioritised, is_zero_padded
):
    """Frame t of env e is 50 e + t + 1. Before an episode there are zeros, or its first frame."""
    settings = {"n_step": n_step, "replay_size": capacity, "prioritised": prioritised}
    replay = ReplayBuffer(
        DQNSettings(batch_size=40, **settings), np.zeros(6, np.uint8), np.zeros(1, int), 0, 3
    )
    stacks, episode_start = {}, 0
    for time, outcome in enumerate(outcomes):
        frames = (
            np.maximum(np.arange(time - 2, time + 2), episode_start)
            + 1
            + 50 * np.arange(env_count)[:, None]
        )
        frames *= ~(is_zero_padded & (np.arange(time - 2, time + 2) < episode_start))
        rows = frames.repeat(2, axis=1).astype(np.uint8)[None]
        flags = (
            np.full((1, env_count), flag) for flag in (time == episode_start, outcome == TERMINATED)
        )
        actions, rewards = frames[None, :, 2:3], np.zeros((1, env_count))
        replay.add(1, SampleBatch(rows[..., :6], actions, rewards, rows[..., 2:], *flags, []))
        stacks |= {row[4]: (row[:6], row[2:]) for row in rows[0]}
        episode_start = time + 1 if outcome == TERMINATED else episode_start
    assert replay.get_state()["slots"]["observations"].shape[1] == 2
    for observation, action, *_, next_observation in zip(*replay.sample()[:5], strict=True):
        np.testing.assert_array_equal(observation, stacks[int(action)][0])
        np.testing.assert_array_equal(next_observation, stacks[int(next_observation[-1]) - 1][1])
