"""RLlib's inference interface on top of an exported policy.

A policy with a memory keeps maps, beliefs or histories that are too large to pass through every
call. Its RLlib state is therefore a reference to that memory: an episode id and a step count.
"""

import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.core import Columns
from ray.rllib.utils.numpy import convert_to_numpy

from wayout.algos.core.agent import Agent
from wayout.common.errors import InputError

# Beyond this many episodes, or twice the batch size, the least recently used memory is reused.
MAX_OPEN_EPISODES = 256
NEW_EPISODE_ID = 0


@dataclass
class _Episode:
    policy: Agent
    """The policy at the episode's first step, which holds its memory."""
    env_index: int
    step_count: int = 0


class PolicyInference:
    """Implements `RLModule.forward_inference` and `get_initial_state`.

    Args:
        get_policy: Returns a policy with the module's current weights.
    """

    def __init__(self, get_policy: Callable[[], Agent]) -> None:
        self._get_policy = get_policy
        self._is_memoryless = get_policy().is_memoryless
        self._episodes: OrderedDict[int, _Episode] = OrderedDict()
        self._episode_ids = itertools.count(NEW_EPISODE_ID + 1)
        self._capacity = MAX_OPEN_EPISODES

    def get_initial_state(self) -> dict[str, np.ndarray]:
        if self._is_memoryless:
            return {}
        return {"episode_id": np.array([NEW_EPISODE_ID]), "step_count": np.array([0])}

    def compute_outputs(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Returns greedy `actions` in the env's action space, and `state_out` if it is stateful.

        Args:
            batch: `obs` has the shape [batch, ...]. With a memory it is [batch, time, ...], and
                `state_in` has the initial state or the last `state_out` of each row.
        """
        observations = convert_to_numpy(batch[Columns.OBS], reduce_type=False)
        shape = next(np.shape(part) for part in tree.flatten(observations) if part is not None)
        if self._is_memoryless:
            policy = self._get_policy()
            _check_shape(shape, policy, "batch")
            actions = policy.act_batch(observations, np.arange(shape[0]))
            return {Columns.ACTIONS: torch.from_numpy(actions)}
        if Columns.STATE_IN not in batch:
            raise InputError("this module is stateful: pass state_in, first get_initial_state()")
        state = convert_to_numpy(batch[Columns.STATE_IN], reduce_type=False)
        episode_ids = np.ravel(state["episode_id"]).astype(int).tolist()
        step_counts = np.ravel(state["step_count"]).astype(int)
        if len(episode_ids) != shape[0]:
            raise InputError(f"state_in has {len(episode_ids)} rows, and obs has {shape[0]}")
        episode_ids = self._open_episodes(episode_ids, step_counts)
        episodes = [self._episodes[episode_id] for episode_id in episode_ids]
        _check_shape(shape, episodes[0].policy, "batch", "time")
        actions = np.stack([_act(episodes, observations, time) for time in range(shape[1])], 1)
        state_out = {"episode_id": episode_ids, "step_count": step_counts + shape[1]}
        return {
            Columns.ACTIONS: torch.from_numpy(actions),
            Columns.STATE_OUT: {key: torch.tensor(row)[:, None] for key, row in state_out.items()},
        }

    def _open_episodes(self, episode_ids: list[int], step_counts: np.ndarray) -> list[int]:
        """Validates the state of each row, and returns the ids with one for each new episode."""
        continued_ids = set()
        for episode_id, step_count in zip(episode_ids, step_counts, strict=True):
            if episode_id != NEW_EPISODE_ID:
                episode = self._episodes.get(episode_id)
                if not episode or episode.step_count != step_count or episode_id in continued_ids:
                    raise InputError(
                        "state_in must be an episode's latest state_out from this module, used "
                        f"once, with at most {self._capacity} episodes in progress"
                    )
                continued_ids.add(episode_id)
                self._episodes.move_to_end(episode_id)
        self._capacity = max(self._capacity, 2 * len(episode_ids))
        if NEW_EPISODE_ID not in episode_ids:
            return episode_ids
        policy = self._get_policy()
        return [episode_id or self._start_episode(policy) for episode_id in episode_ids]

    def _start_episode(self, policy: Agent) -> int:
        env_index = len(self._episodes)
        if env_index == self._capacity:
            env_index = self._episodes.popitem(last=False)[1].env_index
        policy.reset_envs(np.array([env_index]))
        episode_id = next(self._episode_ids)
        self._episodes[episode_id] = _Episode(policy, env_index)
        return episode_id


def _check_shape(shape: tuple[int, ...], policy: Agent, *axis_names: str) -> None:
    space = policy.observation_space
    if isinstance(space, spaces.Box | spaces.Discrete) and (
        len(shape) < len(axis_names) or shape[len(axis_names) :] != space.shape
    ):
        expected = ", ".join(map(str, (*axis_names, *(space.shape or ()))))
        raise InputError(f"obs has the shape {list(shape)}, not [{expected}]")


def _act(episodes: list[_Episode], observations: Any, time: int) -> np.ndarray:
    """Returns the action of each row of `observations` at index `time`."""
    rows_by_policy = defaultdict(list)
    for row, episode in enumerate(episodes):
        rows_by_policy[episode.policy].append(row)
        episode.step_count += 1
    actions: dict[int, np.ndarray] = {}
    for policy, rows in rows_by_policy.items():
        env_indices = np.array([episodes[row].env_index for row in rows])
        selected = tree.map_structure(lambda part, rows=rows: part[rows, time], observations)
        actions |= dict(zip(rows, policy.act_batch(selected, env_indices), strict=True))
    return np.array([actions[row] for row in range(len(episodes))])
