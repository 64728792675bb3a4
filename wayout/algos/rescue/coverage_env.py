"""The env that trains the search's DQN: coverage simulated on the learned transitions.

Observation: `CoverageMap.compute_features`. Actions: four candidate paths, the shortest first.
Reward: minus the path's steps, times the fraction of cells that were unseen. A return is therefore
minus the expected number of steps until a uniformly placed person becomes visible.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from wayout.algos.rescue.coverage_map import (
    END_CELL,
    END_FACING,
    FIRST_MOVE,
    NO_PATH,
    PATH_COUNT,
    STEPS,
    UNSEEN,
    CoverageMap,
    get_feature_count,
)
from wayout.algos.rescue.visibility_graph import VisibilityGraph


def get_coverage_spaces(graph: VisibilityGraph) -> tuple[spaces.Space, spaces.Space]:
    return spaces.Box(-np.inf, np.inf, (get_feature_count(graph),)), spaces.Discrete(PATH_COUNT)


class CoverageEnv:
    """Implements the part of the vector env interface that `Rollout` uses."""

    def __init__(
        self, graph: VisibilityGraph, transitions: np.ndarray, entrance: int, num_envs: int
    ) -> None:
        self.num_envs, self.transitions, self._entrance = num_envs, transitions, entrance
        self._coverage, self._env_indices = CoverageMap(graph, transitions), np.arange(num_envs)
        self._poses = np.zeros((num_envs, 2), np.int64)
        self._paths = np.zeros((num_envs, PATH_COUNT, 5), int)
        self._features = np.zeros((num_envs, get_feature_count(graph)), np.float32)
        self._no_detections = np.zeros((num_envs, 3, graph.detector_range), np.float32)

    def reset(self, seed: object, options: dict[str, np.ndarray]) -> tuple[np.ndarray, dict]:
        env_indices = self._env_indices[options["reset_mask"]]
        self._coverage.reset(env_indices)
        self._poses[env_indices] = self._entrance, 0
        return self._observe(env_indices), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        paths = self._paths[self._env_indices, actions]
        rewards = -paths[:, STEPS] * self._coverage.get_unseen_fractions(self._env_indices)
        self._poses = paths[:, [END_CELL, END_FACING]].copy(order="C")
        features = self._observe(self._env_indices)
        terminated = self._paths[:, 0, FIRST_MOVE] == NO_PATH
        return features, rewards, terminated, np.zeros_like(terminated), {}

    def _observe(self, env_indices: np.ndarray) -> np.ndarray:
        coverage, poses = self._coverage, self._poses[env_indices]
        coverage.update(env_indices, poses, self._no_detections, (1.0, 1.0))
        self._paths[env_indices] = paths = coverage.find_paths(env_indices, poses, UNSEEN)
        self._features[env_indices] = coverage.compute_features(env_indices, paths)
        return self._features

    def close(self) -> None:
        """There are no resources to release."""
