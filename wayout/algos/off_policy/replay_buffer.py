"""A ring buffer of transitions that stores each observation once.

A slot holds an observation and, once the step from it is known, that step's action and reward and
a link to the next observation's slot. Links point forward in time, so overwriting the oldest slots
never breaks one, and sampling sums n-step returns along them.

If an observation is a stack of frames, a slot holds only the newest frame and a frame gap: the
distance in slots to the previous frame. A step whose older frames are overwritten is not sampled.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from wayout.algos.core.sample_batch import SampleBatch
from wayout.algos.off_policy import sum_tree
from wayout.algos.off_policy.settings import OffPolicySettings
from wayout.common.errors import InputError
from wayout.envs.core.rng import sample_uniform

NO_LINK = -1
MIN_PRIORITY = 1e-6
MAX_SAMPLING_ATTEMPTS = 1_000_000


class ReplayBatch(NamedTuple):
    """Encoded n-step transitions. Each tensor has the shape [batch, size] or [batch, 1]."""

    observations: Tensor
    actions: Tensor
    returns: Tensor
    discounts: Tensor
    next_observations: Tensor
    weights: Tensor | None
    """Importance-sampling weights; None without prioritized replay."""


class ReplayBuffer:
    """Uniform or prioritized replay with `settings.replay_size` slots.

    Args:
        observation_row: An encoded observation, which gives the size and dtype.
        action_row: An encoded action, which gives the size and dtype.
        frame_count: The number of stacked frames in an observation.
    """

    def __init__(
        self,
        settings: OffPolicySettings,
        observation_row: np.ndarray,
        action_row: np.ndarray,
        seed: int | None,
        frame_count: int = 1,
    ) -> None:
        self._settings, self._frame_count = settings, frame_count
        # One transition needs two slots.
        capacity, batch_size = max(settings.replay_size, 2), settings.batch_size

        def allocate_rows(row: np.ndarray, count: int) -> np.ndarray:
            return np.zeros((count, len(row)), row.dtype)

        self._slots = {
            "observations": allocate_rows(
                observation_row[: len(observation_row) // frame_count], capacity
            ),
            "actions": allocate_rows(action_row, capacity),
            "rewards": np.zeros(capacity, np.float32),
            "terminated": np.zeros(capacity, bool),
            "links": np.zeros(capacity, np.int64),
        }
        self._frame_gaps = np.zeros(capacity * (frame_count > 1), np.int64)
        self._write_count = 0
        # Per runner, the position of each env's latest observation, counted from the first write.
        self._heads: dict[str, np.ndarray] = {}
        self._tree = sum_tree.create_tree(capacity) if settings.prioritised else np.zeros(0)
        self._max_priority = 1.0
        self._rng_state = np.random.SeedSequence(seed).generate_state(1, np.uint64)

        self._sampled_slots = np.zeros(batch_size, np.int64)
        self._weights = np.ones((batch_size, 1), np.float32)
        self._outputs = (
            allocate_rows(observation_row, batch_size),
            allocate_rows(action_row, batch_size),
            np.zeros((batch_size, 1), np.float32),
            np.zeros((batch_size, 1), np.float32),
            allocate_rows(observation_row, batch_size),
        )
        tensors: list[Any] = [torch.from_numpy(output) for output in self._outputs]
        tensors.append(torch.from_numpy(self._weights) if settings.prioritised else None)
        self.batch = ReplayBatch(*tensors)

    def __len__(self) -> int:
        return min(self._write_count, len(self._slots["links"]))

    def add(self, runner_index: int, batch: SampleBatch) -> None:
        if str(runner_index) not in self._heads:
            self._heads[str(runner_index)] = np.full(batch.first.shape[1], NO_LINK)
        frame_size = self._slots["observations"].shape[1]
        if self._frame_count > 1 and not np.array_equal(
            batch.observations[0, 0, frame_size:], batch.next_observations[0, 0, :-frame_size]
        ):
            raise InputError("stacked_frames: the channels are not the last frames, oldest first")
        self._write_count = _add_steps(
            *self._slots.values(),
            self._frame_gaps,
            self._tree,
            self._max_priority,
            self._heads[str(runner_index)],
            self._write_count,
            *batch[:-1],
        )

    def sample(self) -> ReplayBatch:
        """Returns `self.batch`, filled with new transitions. The next call overwrites it."""
        settings = self._settings
        history = (self._frame_gaps, self._frame_count, self._write_count)
        if not _sample_slots(
            self._slots["links"], history, self._tree, self._rng_state, self._sampled_slots
        ):
            raise InputError("replay_size is too small to hold the last frames of every env")
        _gather_transitions(
            *self._slots.values(),
            self._frame_gaps,
            self._sampled_slots,
            settings.n_step,
            settings.gamma,
            settings.reward_scale,
            *self._outputs,
        )
        if settings.prioritised:
            priorities = self._tree[len(self._tree) // 2 + self._sampled_slots]
            self._weights[:, 0] = (priorities.min() / priorities) ** settings.priority_beta
        return self.batch

    def update_priorities(self, td_errors: np.ndarray) -> None:
        """Sets the priorities of the batch that was sampled last."""
        magnitudes = np.abs(td_errors.ravel(), dtype=np.float64) + MIN_PRIORITY
        priorities = magnitudes**self._settings.priority_alpha
        self._max_priority = max(self._max_priority, float(priorities.max()))
        sum_tree.set_priorities(self._tree, self._sampled_slots, priorities)

    def get_state(self) -> dict[str, Any]:
        """Returns views of the filled slots, not copies."""
        return {
            "slots": {name: values[: len(self)] for name, values in self._slots.items()},
            "priorities": self._tree[len(self._tree) // 2 :][: len(self)],
            "gaps": self._frame_gaps[: len(self)],
            "written": self._write_count,
            "heads": self._heads,
            "top_priority": self._max_priority,
            "stream": self._rng_state,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._write_count, self._max_priority = state["written"], state["top_priority"]
        self._heads = {runner_index: heads.copy() for runner_index, heads in state["heads"].items()}
        self._rng_state = state["stream"].copy()
        for name, values in state["slots"].items():
            self._slots[name][: len(values)] = values
        if self._frame_count > 1:
            self._frame_gaps[: len(self)] = state["gaps"]
        self._tree[:] = 0
        priorities = state["priorities"]
        sum_tree.set_priorities(self._tree, np.arange(len(priorities)), priorities)


@numba.njit(cache=True)
def _add_steps(
    observations: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    links: np.ndarray,
    frame_gaps: np.ndarray,
    tree: np.ndarray,
    priority: float,
    heads: np.ndarray,
    write_count: int,
    new_observations: np.ndarray,
    new_actions: np.ndarray,
    new_rewards: np.ndarray,
    next_observations: np.ndarray,
    is_first: np.ndarray,
    new_terminated: np.ndarray,
) -> int:
    """Writes steps of the shape [time, env, ...], and returns the new `write_count`."""
    capacity, frame_size = observations.shape
    newest_offset = new_observations.shape[2] - frame_size
    for time in range(is_first.shape[0]):
        step_observations = new_observations[time]
        for env_index in range(is_first.shape[1]):
            is_stored = heads[env_index] != NO_LINK and heads[env_index] > write_count - capacity
            if is_first[time, env_index] or not is_stored:
                # An episode often begins with copies of one frame, which then precedes itself.
                frame_gap = 0
                for start in range(0, newest_offset + 1, frame_size):
                    if (
                        frame_gap
                        or start == newest_offset
                        or not _is_frame_repeated(step_observations[env_index], start, frame_size)
                    ):
                        _copy_row(
                            step_observations,
                            env_index,
                            start,
                            observations,
                            write_count % capacity,
                            0,
                        )
                        _reset_slot(links, frame_gaps, tree, write_count % capacity, frame_gap)
                        heads[env_index], write_count, frame_gap = write_count, write_count + 1, 1
            slot, next_slot = heads[env_index] % capacity, write_count % capacity
            _copy_row(new_actions[time], env_index, 0, actions, slot, 0)
            rewards[slot] = new_rewards[time, env_index]
            terminated[slot] = new_terminated[time, env_index]
            links[slot] = next_slot
            if len(tree):
                sum_tree.set_priority(tree, slot, priority)
            _copy_row(next_observations[time], env_index, newest_offset, observations, next_slot, 0)
            _reset_slot(links, frame_gaps, tree, next_slot, write_count - heads[env_index])
            heads[env_index] = write_count
            write_count += 1
    return write_count


@numba.njit(cache=True)
def _is_frame_repeated(row: np.ndarray, start: int, frame_size: int) -> bool:
    for column in range(start, start + frame_size):
        if row[column] != row[column + frame_size]:
            return False
    return True


@numba.njit(cache=True, inline="always")
def _reset_slot(
    links: np.ndarray, frame_gaps: np.ndarray, tree: np.ndarray, slot: int, frame_gap: int
) -> None:
    """Marks `slot` as holding an observation whose next step is unknown."""
    links[slot] = NO_LINK
    if len(frame_gaps):
        frame_gaps[slot] = frame_gap
    if len(tree):
        sum_tree.set_priority(tree, slot, 0.0)


@numba.njit(cache=True)
def _sample_slots(
    links: np.ndarray,
    history: tuple[np.ndarray, int, int],
    tree: np.ndarray,
    rng_state: np.ndarray,
    sampled_slots: np.ndarray,
) -> bool:
    """Fills `sampled_slots` by rejection sampling. Returns False if no slot is complete."""
    frame_gaps, frame_count, write_count = history
    capacity = len(links)
    for index in range(len(sampled_slots)):
        for _ in range(MAX_SAMPLING_ATTEMPTS):
            fraction = sample_uniform(rng_state, 0)
            slot = (
                sum_tree.find_leaf(tree, fraction)
                if len(tree)
                else int(fraction * min(write_count, capacity))
            )
            age = (write_count - 1 - slot) % capacity if frame_count > 1 else 0
            for _ in range(frame_count - 1):
                age += frame_gaps[(write_count - 1 - age) % capacity]
            if links[slot] != NO_LINK and age < capacity:
                break
        else:
            return False
        sampled_slots[index] = slot
    return True


@numba.njit(cache=True)
def _gather_transitions(
    observations: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    links: np.ndarray,
    frame_gaps: np.ndarray,
    sampled_slots: np.ndarray,
    n_step: int,
    gamma: float,
    reward_scale: float,
    out_observations: np.ndarray,
    out_actions: np.ndarray,
    out_returns: np.ndarray,
    out_discounts: np.ndarray,
    out_next_observations: np.ndarray,
) -> None:
    for index in range(len(sampled_slots)):
        _copy_frame_stack(observations, frame_gaps, sampled_slots[index], out_observations, index)
        _copy_row(actions, sampled_slots[index], 0, out_actions, index, 0)
    # The reads above have a separate loop, so that their cache misses overlap.
    for index in range(len(sampled_slots)):
        slot = sampled_slots[index]
        n_step_return, discount = 0.0, 1.0
        for _ in range(n_step):
            n_step_return += discount * rewards[slot]
            discount *= 0.0 if terminated[slot] else gamma
            slot = links[slot]
            if links[slot] == NO_LINK:
                break
        out_returns[index, 0], out_discounts[index, 0] = reward_scale * n_step_return, discount
        _copy_frame_stack(observations, frame_gaps, slot, out_next_observations, index)


@numba.njit(cache=True, inline="always")
def _copy_frame_stack(
    frames: np.ndarray, frame_gaps: np.ndarray, slot: int, rows: np.ndarray, row: int
) -> None:
    start = rows.shape[1] - frames.shape[1]
    _copy_row(frames, slot, 0, rows, row, start)
    while start:
        slot, start = (slot - frame_gaps[slot]) % len(frame_gaps), start - frames.shape[1]
        _copy_row(frames, slot, 0, rows, row, start)


@numba.njit(cache=True, inline="always")
def _copy_row(
    source: np.ndarray, row: int, start: int, target: np.ndarray, target_row: int, target_start: int
) -> None:
    """Copies as many values as the narrower of `source` and `target` has columns."""
    # Slice assignment takes Numba seconds longer to compile, and signed indices do not vectorize.
    for column in range(min(source.shape[1], target.shape[1])):
        target[target_row, np.uint64(target_start + column)] = source[
            row, np.uint64(start + column)
        ]
