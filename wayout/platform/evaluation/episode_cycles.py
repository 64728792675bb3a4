"""Detects episodes that repeat a cycle of states until their step limit."""

import numpy as np


class CycleDetector:
    """Brent's cycle detection for a batch of episodes.

    It is valid only if the state determines the action, the reward and the next state. An episode
    that revisits a state then repeats the same cycle until it is truncated at `max_steps`.
    """

    def __init__(self, env_count: int, max_steps: int) -> None:
        self._max_steps = max_steps
        self._returns = np.zeros(env_count)
        self._saved_states = np.full(env_count, -1, np.int64)
        self._saved_lengths = np.zeros(env_count, np.int64)
        self._saved_returns = np.zeros(env_count)
        self._final_lengths = np.zeros(env_count, np.int64)  # 0 until a cycle is found
        self._skipped_returns = np.zeros(env_count)

    def reset(self, mask: np.ndarray) -> None:
        self._saved_states[mask], self._final_lengths[mask] = -1, 0
        self._returns[mask] = self._skipped_returns[mask] = 0.0

    def add_step(self, states: np.ndarray, rewards: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns a mask of the episodes of which only whole cycles remain.

        Each of them is in the state in which it will be truncated.
        """
        self._returns += rewards
        is_repeated = (states == self._saved_states) & (self._final_lengths == 0)
        if len(found := is_repeated.nonzero()[0]):
            periods = lengths[found] - self._saved_lengths[found]
            cycle_counts, remainders = np.divmod(self._max_steps - lengths[found], periods)
            cycle_returns = self._returns[found] - self._saved_returns[found]
            self._final_lengths[found] = lengths[found] + remainders
            self._skipped_returns[found] = cycle_counts * cycle_returns
        is_power_of_two = lengths & (lengths - 1) == 0
        np.copyto(self._saved_states, states, where=is_power_of_two)
        np.copyto(self._saved_lengths, lengths, where=is_power_of_two)
        np.copyto(self._saved_returns, self._returns, where=is_power_of_two)
        return lengths == self._final_lengths

    def complete_record(self, env_index: int, record: dict[str, float]) -> None:
        """Adds the remaining cycles to the record of an episode that `add_step` selected."""
        record["return"] += float(self._skipped_returns[env_index])
        record["length"] = float(self._max_steps)
