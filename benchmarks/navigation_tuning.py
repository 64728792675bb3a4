"""Tunes the navigation task's controllers, on generated worlds and validation seeds only.

    python -m benchmarks.navigation_tuning [PRESET [CONTROLLER ...]]

It prints the results, which `controllers.tuned_parameters` holds. The search, the choice among its
best trials, and the printed scores each use their own episodes.
"""

import math
import pkgutil
import sys
from statistics import fmean, geometric_mean
from typing import NamedTuple

import optuna

from wayout.algos.baselines.registry import get_baseline_class_path
from wayout.algos.core.episode_metrics import VALIDATION_SEEDS
from wayout.envs.core.plot_context import EpisodeRecord
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.evaluator import Evaluator, make_episode_seeds


class Search(NamedTuple):
    trial_count: int
    worlds: dict[str, tuple[int, float]]
    """By kind: the episode count of one score, and the seconds that a failure counts as. Failures
    are rare among static obstacles, so a higher penalty keeps those in crowds from masking them."""
    horizon_range: tuple[float, float]
    second_trial: dict[str, float]
    """Changes to the untuned parameters, which are the first trial."""


SEARCHES = {
    "navigation": Search(
        30,
        {"clutter": (64, 300.0), "rooms": (32, 300.0), "crowd": (144, 100.0)},
        (1.0, 3.0),
        {"inflation_distance": 2.0, "inflation_weight": 6.0},
    ),
    "navigation-turtlebot": Search(
        12,
        {"clutter": (20, 600.0), "rooms": (16, 600.0), "crowd": (4, 100.0)},
        (1.4, 6.0),
        {"horizon_seconds": 3.5},
    ),
}
PRUNING_STAGE_COUNT, FINALIST_COUNT, AVERAGED_TRIAL_COUNT = 4, 2, 5

# Each parameter's log-uniform range.
CRITIC_RANGES = {
    "path_weight": (0.1, 2.0),
    "heading_weight": (0.03, 1.0),
    "reverse_weight": (0.05, 2.0),
    "smoothness_weight": (0.03, 1.0),
    "padding": (0.02, 0.05),
    "collision_weight": (15.0, 100.0),
    "discount_rate": (0.5, 3.0),
    "margin": (0.05, 0.2),
    "margin_seconds": (0.04, 0.3),
    "margin_weight": (4.0, 40.0),
    "inflation_distance": (0.4, 2.5),
    "inflation_weight": (0.3, 12.0),
}
MPPI_RANGES = CRITIC_RANGES | {
    "temperature": (0.01, 0.3),
    "linear_noise": (0.2, 1.2),
    "angular_noise": (0.25, 1.2),
}
RANGES = {
    "pure-pursuit": {
        "lookahead_seconds": (0.3, 1.5),
        "min_lookahead": (0.2, 0.9),
        "turn_rate_fraction": (0.3, 1.0),
        "proximity_distance": (0.1, 1.5),
        "min_speed_fraction": (0.08, 0.8),
        "rotation_angle": (0.3, 1.4),
        "braking_fraction": (0.2, 1.0),
        "padding": (0.02, 0.08),
    },
    "dwa": CRITIC_RANGES,
    "mppi": MPPI_RANGES,
    "mppi-tracking": MPPI_RANGES
    | {
        "person_margin": (0.1, 0.8),
        "person_margin_rate": (0.05, 0.6),
        "person_margin_weight": (1.0, 30.0),
        "person_collision_weight": (2.0, 40.0),
        "person_discount_rate": (0.4, 2.5),
    },
}


type Parameters = dict[str, float]
type Records = dict[str, list[EpisodeRecord]]
SEARCH_SEED, SELECTION_SEED, HELD_OUT_SEED = 100, 101, 102


class Tuner:
    def __init__(self, preset: str, name: str) -> None:
        self._search, self._ranges, task = SEARCHES[preset], RANGES[name], load_spec(preset).task
        self._evaluators = {
            kind: Evaluator(task.model_copy(update={"worlds": {kind: 1.0}}), episode_count)
            for kind, (episode_count, _) in self._search.worlds.items()
        }
        self._agent_class = pkgutil.resolve_name(get_baseline_class_path(name, "navigation"))
        self._untuned = self._agent_class.get_untuned_parameters()
        if "horizon_seconds" in self._untuned:
            self._ranges = self._ranges | {"horizon_seconds": self._search.horizon_range}

    def run_episodes(self, parameters: Parameters, seed: int, part: slice = slice(None)) -> Records:
        records = {}
        for kind, evaluator in self._evaluators.items():
            agent = self._agent_class(evaluator.task_info, **self._untuned | parameters)
            seeds = make_episode_seeds(seed, self._search.worlds[kind][0], VALIDATION_SEEDS)
            records[kind] = evaluator.run_episodes(agent, seeds[part])
        return records

    def _compute_penalized_seconds(self, records: Records) -> float:
        return fmean(
            record["seconds"] if record["success"] else failure_seconds
            for kind, (_, failure_seconds) in self._search.worlds.items()
            for record in records[kind]
        )

    def _run_trial(self, trial: optuna.Trial) -> float:
        parameters = {
            key: trial.suggest_float(key, low, high, log=True)
            for key, (low, high) in self._ranges.items()
        }
        scores = []
        for stage in range(PRUNING_STAGE_COUNT):
            if trial.should_prune():
                raise optuna.TrialPruned
            part = slice(stage, None, PRUNING_STAGE_COUNT)
            records = self.run_episodes(parameters, SEARCH_SEED, part)
            scores.append(self._compute_penalized_seconds(records))
            trial.report(fmean(scores), stage)
        return fmean(scores)

    def find_parameters(self) -> Parameters:
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=0, multivariate=True, n_startup_trials=6),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
        )
        for values in (self._untuned, self._untuned | self._search.second_trial):
            study.enqueue_trial({key: values[key] for key in self._ranges}, skip_if_exists=True)
        study.optimize(self._run_trial, self._search.trial_count)
        trials = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
        ranked = [trial.params for trial in sorted(trials, key=lambda trial: trial.values)]
        # The scores are noisy, so the mean of several good trials can be better than any of them.
        averaged = ranked[:AVERAGED_TRIAL_COUNT]
        mean = {key: geometric_mean(row[key] for row in averaged) for key in self._ranges}
        finalists = [
            {key: float(f"{value:.2g}") for key, value in parameters.items()}
            for parameters in (mean, *ranked[:FINALIST_COUNT])
        ]
        return min(
            finalists,
            key=lambda row: self._compute_penalized_seconds(self.run_episodes(row, SELECTION_SEED)),
        )


def tune_controller(preset: str, name: str) -> None:
    tuner = Tuner(preset, name)
    print(preset, name, best := tuner.find_parameters())
    for label, parameters in (("untuned", {}), ("tuned", best)):
        for kind, records in tuner.run_episodes(parameters, HELD_OUT_SEED).items():
            seconds = [record["seconds"] for record in records if record["success"]]
            summary = f"{len(seconds)}/{len(records)} in {fmean(seconds or [math.nan]):.2f} s"
            print(f"  {label}, {kind}: {summary}", flush=True)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    for preset in sys.argv[1:2] or SEARCHES:
        for name in sys.argv[2:] or RANGES:
            tune_controller(preset, name)
