"""Tunes each implementation of the time-to-quality benchmarks equally, and writes tuned.json."""

import argparse
import json
import math
from pathlib import Path
from statistics import fmean

import optuna
from filelock import FileLock

from benchmarks.runs import BUILD_DIRECTORY
from benchmarks.time_to_quality import (
    BENCHMARK_NAMES,
    TUNED_PATH,
    WAYOUT,
    QualityBenchmark,
    build_benchmarks,
    load_tuned_settings,
    run_training,
)
from wayout.algos.core.episode_metrics import VALIDATION_SEEDS
from wayout.common.errors import RunError

TOP_TRIAL_COUNT, FIRST_SEED = 3, 100
# By benchmark: tuning seconds per implementation, a run's timeout, and seeds per trial.
BUDGETS = {"success": (100, 2.5, 2), "spl": (300, 20, 1), "room": (120, 20, 1)}
# A list is a choice, and a triple is a range on a log scale. The first value is tried first.
WIDTH, BATCH = [64, 32, 128], [256, 128, 512]
PPO = {"envs": [128, 256], "width": WIDTH, "n_steps": [16, 8, 32], "n_epochs": [4, 2, 8]}
PPO |= {"batch_size": [512, 256, 1024], "lr": (3e-3, 5e-4, 2e-2)}
CONTINUOUS = {"gamma": [0.96, 0.9, 0.93, 0.98], "lr_decay_steps": (500_000, 100_000, 3_000_000)}
OFF_POLICY = CONTINUOUS | {"batch_size": BATCH, "steps_per_update": (64, 16, 256)}
OFF_POLICY |= {"lr": (3e-3, 5e-4, 1e-2), "tau": (0.04, 0.01, 0.2), "noise": (0.5, 0.2, 1.0)}
TD3 = OFF_POLICY | {"envs": [128, 256], "width": WIDTH, "n_steps": [4, 2, 8], "n_critics": [1, 2]}
TD3 |= {"policy_delay": [2, 1]}
GRID = {"gamma": [0.5, 0.0, 0.2], "lr_decay_steps": [10**9]}
GRID_DQN = GRID | {"batch_size": [512, 1024, 2048], "steps_per_update": (256, 64, 1024)}
GRID_DQN |= {"lr": (1e-2, 2e-3, 5e-2)}
PEER_PARAMETER_NAMES = {
    "envs_per_runner": "envs",
    "n_step": "n_steps",
    "epsilon_end": "exploration_final_eps",
}
SPACES = {
    "evacuation": {
        WAYOUT: OFF_POLICY
        | {"envs_per_runner": [128, 256], "width": WIDTH, "n_step": [4, 2, 8]}
        | {"layer_norm": [True, False], "policy_delay": [2, 1]},
        "SB3 PPO": PPO | CONTINUOUS | {"gae_lambda": [0.9, 0.8, 0.95], "noise": (0.6, 0.2, 1.0)},
        "SB3 TD3": TD3,
        "SBX TD3": TD3 | {"layer_norm": [True, False]},
    },
    "maze": {
        WAYOUT: GRID_DQN
        | {"envs_per_runner": [256, 1024], "width": [32, 16, 64], "epsilon_end": [0.5, 1.0]}
        | {"prioritised": [True, False]},
        "SB3 DQN": GRID_DQN
        | {"envs": [256, 1024], "width": [32, 16, 64], "exploration_final_eps": [0.5, 1.0]},
        "SB3 PPO": PPO
        | GRID
        | {"envs": [256, 1024], "width": [32, 16, 64], "batch_size": [2048, 1024, 4096]}
        | {"ent_coef": (0.1, 0.01, 1.0), "gae_lambda": [0.0, 0.9]},
    },
}


def _to_settings(implementation: str, params: dict) -> dict:
    if implementation != WAYOUT:
        return params
    return {key: value for key, value in params.items() if key != "width"} | {
        "hidden": [params["width"]] * 2
    }


def tune_implementation(benchmark: QualityBenchmark, implementation: str) -> None:
    """Minimizes the geometric mean of the times to each threshold, on validation episodes.

    A threshold that is not reached gets a penalty that grows with the remaining gap.
    """
    space = SPACES[benchmark.preset][implementation]
    tuning_seconds, max_run_seconds, seed_count = BUDGETS[benchmark.name]
    run_times = [max_run_seconds]

    def compute_cost(params: dict, first_seed: int) -> float:
        return fmean(compute_seed_cost(params, first_seed + offset) for offset in range(seed_count))

    def compute_seed_cost(params: dict, seed: int) -> float:
        timeout = min(max_run_seconds, max(2 * min(run_times), max_run_seconds / 2))
        timer = run_training(
            benchmark,
            implementation,
            _to_settings(implementation, params),
            seed,
            timeout,
            VALIDATION_SEEDS,
        )
        run_times.append(max(timer.seconds))
        penalty_seconds = max_run_seconds * (1.5 + 10 * max(1 - timer.best_progress, 0))
        print(
            implementation,
            [round(s, 1) for s in timer.seconds],
            round(timer.best_progress, 2),
            params,
            flush=True,
        )
        return fmean(math.log(min(seconds, penalty_seconds)) for seconds in timer.seconds)

    def suggest_value(trial: optuna.Trial, key: str) -> object:
        if isinstance(space[key], list):
            return trial.suggest_categorical(key, space[key])
        suggest = trial.suggest_int if type(space[key][0]) is int else trial.suggest_float
        return suggest(key, *space[key][1:], log=True)

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=4, seed=0))
    defaults = {key: values[0] for key, values in space.items()}
    if implementation.endswith(("DQN", "TD3")):  # same algorithm, so start from Wayout's best
        wayout_params = load_tuned_settings(benchmark, WAYOUT)
        wayout_params["width"] = wayout_params["hidden"][0]
        wayout_params = {
            PEER_PARAMETER_NAMES.get(key, key): value for key, value in wayout_params.items()
        }
        study.enqueue_trial({key: wayout_params.get(key, value) for key, value in defaults.items()})
    study.enqueue_trial(defaults)
    study.optimize(
        lambda trial: compute_cost({key: suggest_value(trial, key) for key in space}, FIRST_SEED),
        timeout=tuning_seconds,
        catch=(RunError, ValueError),  # training diverged
    )
    top_trials = sorted(study.trials, key=lambda t: math.inf if t.value is None else t.value)[
        :TOP_TRIAL_COUNT
    ]
    best_trial = min(
        top_trials,
        key=lambda trial: trial.value + compute_cost(trial.params, FIRST_SEED + seed_count),
    )
    rounded_params = {
        key: float(f"{value:.2g}") if type(value) is float else value
        for key, value in best_trial.params.items()
    }
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    with FileLock(BUILD_DIRECTORY / "tuned.lock"):
        tuned_settings = json.loads(TUNED_PATH.read_text()) if TUNED_PATH.exists() else {}
        tuned_settings.setdefault(benchmark.name, {})[implementation] = _to_settings(
            implementation, rounded_params
        )
        TUNED_PATH.write_text(json.dumps(tuned_settings, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=BENCHMARK_NAMES)
    parser.add_argument("implementations", nargs="*", help="by default all")
    parser.add_argument("--maps", type=Path, help="a directory with movingai/")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    benchmark = build_benchmarks(options.maps)[options.benchmark]
    for name in options.implementations or (WAYOUT, *benchmark.peers):
        tune_implementation(benchmark, name)
