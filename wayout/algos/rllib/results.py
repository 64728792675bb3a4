"""The statistics of a training iteration, under Wayout's result keys and under RLlib's."""

import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils import metrics

from wayout.algos.core.episode_metrics import summarize_episodes

type EpisodeRecord = dict[str, float]


class IterationStatistics:
    """Accumulates the episodes and the learner's metrics of the current iteration.

    Args:
        smoothing_window: RLlib's episode statistics cover all episodes of the iteration, and
            earlier ones until there are this many.
    """

    def __init__(self, smoothing_window: int) -> None:
        self._smoothing_window = max(smoothing_window, 1)
        self.recent_episodes: list[EpisodeRecord] = []
        """The last `smoothing_window` episodes of the finished iterations."""
        self.reset()

    def reset(self) -> None:
        """Starts an iteration."""
        self.episodes: list[EpisodeRecord] = []
        self._learner_metrics: dict[str, list[float]] = defaultdict(list)

    def add_learner_metrics(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._learner_metrics[name].append(value)

    def finish_iteration(self) -> dict[str, Any]:
        """Returns the result's `train`, `env_runners` and `learners` entries."""
        learner_means = {name: fmean(values) for name, values in self._learner_metrics.items()}
        episode_means = summarize_episodes(self.episodes)
        window = max(self._smoothing_window, len(self.episodes))
        episodes = (self.recent_episodes + self.episodes)[-window:]
        self.recent_episodes = episodes[-self._smoothing_window :]
        runner_results: dict[str, float] = {metrics.NUM_EPISODES: len(self.episodes)}
        for prefix, key in (("episode_return", "return"), ("episode_len", "length")):
            # Tune fails if its metric is missing, so it is NaN until the first episode ends.
            values = [episode[key] for episode in episodes] or [math.nan]
            for suffix, reduce in (("mean", fmean), ("min", min), ("max", max)):
                runner_results[f"{prefix}_{suffix}"] = reduce(values)
        return {
            "train": learner_means | {k: v for k, v in episode_means.items() if v is not None},
            metrics.ENV_RUNNER_RESULTS: runner_results,
            metrics.LEARNER_RESULTS: {DEFAULT_MODULE_ID: learner_means},
        }
