"""Runs any agent, without exploration, on episodes that are determined by their seeds."""

import time
from collections.abc import Callable
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from wayout.algos.core.agent import Agent
from wayout.algos.core.episode_metrics import (
    TEST_SEEDS,
    EpisodeTracker,
    compute_mean,
    summarize_episodes,
)
from wayout.envs.core.base_env import BaseVectorEnv
from wayout.envs.core.batches import Observations, select_observations
from wayout.envs.core.config import TaskSettings
from wayout.envs.core.factory import FALLBACK_MAX_STEPS, make_vector_env
from wayout.envs.core.plot_context import EpisodeRecord
from wayout.envs.core.task_info import get_task_info
from wayout.envs.core.wrappers import unwrap_observations
from wayout.platform.evaluation.episode_budget import EpisodeBudget
from wayout.platform.evaluation.episode_cycles import CycleDetector
from wayout.platform.evaluation.metrics import Metrics

NO_EPISODE = -1


def make_episode_seeds(
    seed: int, count: int, seed_range: tuple[int, int] = TEST_SEEDS
) -> np.ndarray:
    """Returns `count` episode seeds. Those for a smaller `count` are a prefix of them."""
    return np.random.default_rng(seed).integers(*seed_range, size=count)


def make_test_seeds(task: TaskSettings, seed: int, count: int) -> np.ndarray:
    """As `make_episode_seeds`, but a task with a fixed list of test episodes plays them in turn."""
    return task.adjust_test_seeds(make_episode_seeds(seed, count))


class SkipWhenIdle(gymnasium.Wrapper):
    """Keeps a vector env from stepping a user's env that has no episode to play."""

    def __init__(self, env: gymnasium.Env, first_env: SkipWhenIdle | None) -> None:
        """While idle, it repeats an observation of `first_env`, which is always reset first."""
        super().__init__(env)
        self.is_idle, self.initial_observation = False, None
        self._first_env = first_env or self

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        if self.is_idle:
            return self._first_env.initial_observation, {}
        self.initial_observation, info = self.env.reset(**arguments)
        return self.initial_observation, info

    def step(self, action: Any) -> Any:
        if self.is_idle:
            return self._first_env.initial_observation, 0.0, False, False, {}
        return self.env.step(action)


class Evaluator:
    """A batch of up to `max_env_count` envs of the task's test split."""

    def __init__(self, task: TaskSettings, max_env_count: int) -> None:
        env_id, arguments = task.for_split("test").get_env_arguments()
        plans = arguments.get("map", {}).values() if task.has_plans else ()
        cell_count = max((plan.cells.size for plan in plans), default=1)
        batch_size = task.get_evaluation_batch_size(cell_count)
        self.envs = make_vector_env(env_id, arguments, min(batch_size, max_env_count))
        self.task_info = get_task_info(self.envs)
        self.decision_seconds, self.decision_count = 0.0, 0
        self._max_steps = getattr(self.envs.unwrapped, "max_steps", None) or FALLBACK_MAX_STEPS
        # A built-in task skips an episode that has ended; a user's env must be reset.
        self._user_envs: list[SkipWhenIdle] = []
        if isinstance(vector_env := self.envs.unwrapped, gymnasium.vector.SyncVectorEnv):
            spec = vector_env.envs[0].spec
            self._max_steps = (spec and spec.max_episode_steps) or FALLBACK_MAX_STEPS
            first_env = SkipWhenIdle(vector_env.envs[0], None)
            other_envs = [SkipWhenIdle(env, first_env) for env in vector_env.envs[1:]]
            self._user_envs = [first_env, *other_envs]
            vector_env.envs = list(self._user_envs)

    def run_episodes(
        self,
        agent: Agent,
        seeds: np.ndarray,
        callback: Callable[[np.ndarray], None] | None = None,
        options: dict[str, Any] | None = None,
        *,
        time_budget: float | None = None,
        skip_cycles: bool = False,
    ) -> list[EpisodeRecord]:
        """Returns the record of one complete episode for each seed, in order.

        Args:
            callback: Called after each reset and step, with each env's episode index, or -1.
            options: The options of each reset.
            time_budget: Seconds. Only the first seeds that fit are played, and at least one.
            skip_cycles: Lets `callback` miss the repetitions of an episode that is known to loop
                until its step limit. Without `callback`, they are never stepped.
        """
        envs, env_count, task_info = self.envs, self.envs.num_envs, self.task_info
        if agent.bypasses_observation_wrappers and task_info.observation_wrappers:
            envs = unwrap_observations(envs)
            task_info = get_task_info(envs)
        agent.set_task_info(task_info)
        budget = None if time_budget is None else EpisodeBudget(time_budget, self._max_steps)
        cycles = self._create_cycle_detector(agent) if skip_cycles or not callback else None
        tracker, actions = EpisodeTracker(env_count), envs.action_space.sample()
        records: list[EpisodeRecord] = [{}] * len(seeds)
        episode_indices, is_ended = np.full(env_count, NO_EPISODE), np.ones(env_count, bool)
        active_envs = np.empty(0, np.int64)
        started_count = step_count = longest_length = 0
        while True:
            if (has_ended := is_ended.any()) or (
                len(active_envs) < env_count and started_count < len(seeds)
            ):
                episode_indices[is_ended] = NO_EPISODE
                active_envs = np.flatnonzero(episode_indices >= 0)
                start_count = min(env_count - len(active_envs), len(seeds) - started_count)
                if budget and start_count:
                    concurrency = budget.get_concurrency(
                        step_count,
                        int(tracker.lengths[active_envs].max(initial=longest_length)),
                        episode_indices[active_envs].min(initial=started_count),
                    )
                    start_count = min(start_count, max(concurrency - len(active_envs), 0))
                if not len(active_envs) + start_count:
                    return records[:started_count]
                started_envs = np.flatnonzero(episode_indices < 0)[:start_count]
                episode_indices[started_envs] = started_count + np.arange(start_count)
                started_count += start_count
                active_envs = np.flatnonzero(episode_indices >= 0)
                mask = is_ended.copy()
                mask[started_envs] = True
                if start_count or (has_ended and self._user_envs):
                    observations = self._reset_envs(envs, mask, episode_indices, seeds, options)
                    agent.reset_envs(started_envs)
                    self._send_state(agent, agent.privileged_episode_state, started_envs)
                    tracker.reset(mask)
                    if cycles:
                        cycles.reset(mask)
                if callback:
                    callback(episode_indices)
            actions[active_envs] = self._get_actions(agent, observations, active_envs)
            step_count += len(active_envs)
            observations, rewards, terminated, truncated, info = envs.step(actions)
            tracker.add_step(rewards, info)
            is_ended = is_done = terminated | truncated
            if cycles:
                is_ended = is_done | cycles.add_step(observations, rewards, tracker.lengths)
            is_ended = is_ended & (episode_indices >= 0)
            if len(ended_envs := is_ended.nonzero()[0]):
                longest_length = int(tracker.lengths[ended_envs].max(initial=longest_length))
                new_records = tracker.get_records(ended_envs, terminated)
                for env_index, record in zip(ended_envs.tolist(), new_records, strict=True):
                    if cycles and not is_done[env_index]:
                        cycles.complete_record(env_index, record)
                    records[episode_indices[env_index]] = record
            if callback:
                callback(episode_indices)

    def _get_actions(
        self, agent: Agent, observations: Observations, env_indices: np.ndarray
    ) -> np.ndarray:
        self._send_state(agent, agent.privileged_step_state, env_indices)
        copies, start_time = select_observations(observations, env_indices), time.perf_counter()
        actions = agent.act_batch(copies, env_indices)
        self.decision_seconds += time.perf_counter() - start_time
        self.decision_count += len(env_indices)
        return actions

    def _send_state(self, agent: Agent, names: tuple[str, ...], env_indices: np.ndarray) -> None:
        for name in names:
            values = cast(BaseVectorEnv, self.envs.unwrapped).get_state(name, env_indices)
            agent.set_privileged_state(name, values, env_indices)

    def _create_cycle_detector(self, agent: Agent) -> CycleDetector | None:
        is_deterministic = (
            isinstance(self.envs, BaseVectorEnv)  # a wrapper may have state of its own
            and self.envs.observes_markov_state
            and isinstance(self.envs.single_observation_space, gymnasium.spaces.Discrete)
            and agent.is_memoryless
        )
        return CycleDetector(self.envs.num_envs, self._max_steps) if is_deterministic else None

    def _reset_envs(
        self,
        envs: VectorEnv,
        mask: np.ndarray,
        episode_indices: np.ndarray,
        seeds: np.ndarray,
        options: dict[str, Any] | None,
    ) -> Observations:
        for env, episode_index in zip(self._user_envs, episode_indices.tolist(), strict=False):
            env.is_idle = episode_index == NO_EPISODE
        masked_options = {"reset_mask": mask} | (options or {})
        return envs.reset(seed=seeds[episode_indices].tolist(), options=masked_options)[0]


def compute_metrics(records: list[EpisodeRecord]) -> Metrics:
    """Summarizes `records`. A metric that the task lacks, such as CartPole's `spl`, is None."""
    paths = [{"shortest": float(record["spl"] == 1)} for record in records if "spl" in record]
    if "false_report" in records[0]:  # a search's trajectory is not the route that it reports
        paths = []
    successes = [record for record in records if record.get("success")]
    return {
        "episodes": len(records),
        **summarize_episodes(records),
        "mean_steps": compute_mean(successes, "length"),
        "shortest_rate": compute_mean(paths, "shortest"),
    }
