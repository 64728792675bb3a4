"""Episode seeds and outcomes, shared by training and evaluation."""

import math
from statistics import fmean
from typing import Any

import numpy as np

from wayout.common.errors import InputError

# The ranges are disjoint, so no test episode is used for training or model selection.
TEST_SEEDS = (0, 2**30)
VALIDATION_SEEDS = (2**30, 2**31)
TRAINING_SEEDS = (2**31, 2**32)
FLAGS = {"success": "is_success", "death": "died", "false_report": "is_false_report"}
OUTCOME_KEYS = FLAGS | {"shortest": "shortest", "travelled": "travelled"}
# The info keys of a robot that can collide. They count only together, since a user's env may have
# one of them with another meaning.
MOTION_KEYS = ("collided", "seconds", "min_clearance", "mean_angular_acceleration")
MOTION_METRICS = ("collision_rate", "mean_seconds", "min_clearance", "mean_angular_acceleration")
BARN_SCORE = "barn_score"
INFO_METRIC_PREFIX = "info/"
_MASK_KEYS = [(key, f"_{key}") for key in OUTCOME_KEYS.values()]


class EpisodeTracker:
    """Accumulates the return, length and outcome of the current episode in each env of a batch.

    Gymnasium pairs an info key that only some envs report with a mask, `_key`. An episode's
    outcome is the last value that its own env reported, at any step.
    """

    def __init__(self, env_count: int) -> None:
        self.lengths = np.zeros(env_count, np.int64)
        self.returns = np.zeros(env_count)
        # By info key. NaN means that the episode has not reported it.
        self._masked_outcomes: dict[str, np.ndarray] = {}
        self._last_info: dict[str, Any] = {}

    def reset(self, mask: np.ndarray) -> None:
        """Starts a new episode in the envs that `mask` selects."""
        self.lengths[mask], self.returns[mask] = 0, 0.0
        for values in self._masked_outcomes.values():
            values[mask] = np.nan

    def add_step(self, rewards: np.ndarray, info: dict[str, Any]) -> None:
        """Adds one step of every env. Raises `InputError` for a reward that is not finite."""
        self.lengths += 1
        self.returns += rewards
        self._last_info = info
        if not math.isfinite(np.vdot(rewards, rewards)):
            for index in np.flatnonzero(~np.isfinite(rewards)):
                raise InputError(
                    f"the env returned a reward of {rewards[index]} at step "
                    f"{self.lengths[index]} of an episode; rewards must be finite"
                )
        for key, mask_key in _MASK_KEYS:
            if mask_key in info:
                if key not in self._masked_outcomes:
                    self._masked_outcomes[key] = np.full(len(rewards), np.nan)
                self._masked_outcomes[key][info[mask_key]] = info[key][info[mask_key]]

    def get_records(
        self, env_indices: np.ndarray, terminated: np.ndarray
    ) -> list[dict[str, float]]:
        """Returns a record for each episode that ended in `env_indices` at the last step."""
        info = self._last_info | self._masked_outcomes
        columns = {"return": self.returns, "length": self.lengths, "timeout": ~terminated}
        columns |= {name: info[key] for name, key in OUTCOME_KEYS.items() if key in info}
        if all(key in info for key in MOTION_KEYS):
            columns |= {key: info[key] for key in (*MOTION_KEYS, BARN_SCORE) if key in info}
        columns |= (info_metrics := info.get("info_metrics", {}))
        rows = np.array([column[env_indices] for column in columns.values()], float).T.tolist()
        records = [dict(zip(columns, row, strict=True)) for row in rows]
        if self._masked_outcomes or info_metrics:
            records = [
                {name: value for name, value in record.items() if not math.isnan(value)}
                for record in records
            ]
        for record in records:
            shortest, travelled = record.pop("shortest", None), record.pop("travelled", None)
            if "success" in record and shortest is not None and travelled is not None:
                is_shortest = travelled <= shortest * (1 + 1e-9)
                record["spl"] = record["success"] * (1.0 if is_shortest else shortest / travelled)
        return records


def compute_mean(episodes: list[dict[str, float]], key: str) -> float | None:
    """Returns None if no episode has `key`. A missing value is 0: some envs flag only successes."""
    if not any(key in episode for episode in episodes):
        return None
    return sum(episode.get(key, 0.0) for episode in episodes) / len(episodes)


def summarize_episodes(episodes: list[dict[str, float]]) -> dict[str, float | None]:
    """Returns the means of episode records. An `info/` mean covers the episodes that report it."""
    summary = {
        "success_rate": compute_mean(episodes, "success"),
        "death_rate": compute_mean(episodes, "death"),
        "timeout_rate": compute_mean(episodes, "timeout"),
        "spl": compute_mean(episodes, "spl"),
        "mean_return": compute_mean(episodes, "return"),
        "episode_length": compute_mean(episodes, "length"),
    }
    if (false_report_rate := compute_mean(episodes, "false_report")) is not None:
        summary = {"false_report_rate": false_report_rate} | summary
    if episodes and "collided" in episodes[0]:
        summary |= _summarize_motion(episodes)
    for key in sorted(set().union(*episodes)):
        if key.startswith(INFO_METRIC_PREFIX):
            summary[key] = fmean(episode[key] for episode in episodes if key in episode)
    return summary


def _summarize_motion(episodes: list[dict[str, float]]) -> dict[str, float | None]:
    successes = [episode for episode in episodes if episode.get("success")]
    summary = {
        "death_rate": None,  # it would repeat `collision_rate`
        "collision_rate": compute_mean(episodes, "collided"),
        "mean_seconds": compute_mean(successes, "seconds"),
        "min_clearance": compute_mean(episodes, "min_clearance"),
        "mean_angular_acceleration": compute_mean(episodes, "mean_angular_acceleration"),
    }
    if (barn_score := compute_mean(episodes, BARN_SCORE)) is not None:
        summary[BARN_SCORE] = barn_score
    return summary
