"""Tunes the baselines and DS-MCTS's ablations, on validation episodes only.

It prints the results. The baselines' defaults and `comparisons.ABLATIONS` hold the best values.
"""

import sys
from functools import partial
from statistics import fmean

import optuna

import wayout
from benchmarks.runs import BUILD_DIRECTORY
from wayout.algos.baselines.registry import make_baseline
from wayout.algos.core.episode_metrics import VALIDATION_SEEDS
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.evaluator import Evaluator, compute_metrics, make_episode_seeds

TRIAL_COUNT, FAST_BASELINES = 30, {"potential-field"}
# By baseline: its preset, episodes per trial, and each setting's log-uniform range.
RANGES = {
    "gradient": (
        "source",
        2000,
        {
            "window": (3, 60),
            "ridge": (0.01, 100.0),
            "momentum": (1e-3, 1.0),
            "noise_scale": (1e-3, 1.0),
        },
    ),
    "mcts-gp": (
        "source",
        200,
        {
            "window": (15, 60),
            "length_scale": (2.0, 12.0),
            "noise": (0.1, 1.5),
            "mean": (1.0, 3.5),
            "ucb_weight": (0.03, 3.0),
            "gamma": (0.4, 1.0),
        },
    ),
    "potential-field": (
        "evacuation",
        300,
        {
            "repulsion_range": (0.3, 8.0),
            "wall_gain": (0.02, 10.0),
            "danger_gain": (0.02, 10.0),
            "vortex_angle": (0.05, 6.25),
            "momentum": (0.02, 5.0),
        },
    ),
    "bayes": ("source", 2000, {"grid_point_count": (400, 2500), "horizon": (1.0, 20.0)}),
    "replan": (
        "evacuation-spreading",
        1000,
        {"margin": (0.05, 4.0), "smoke_gap": (2.0, 12.0), "speed_factor": (0.5, 2.0)},
    ),
}
ALPHAS, GAMMAS = {"algorithm.alpha": [0.2, 0.7]}, {"algorithm.gamma": [0.4, 0.7]}
# By ablation: its overrides, and a grid of four points over the settings that affect it.
GRIDS = {
    "source": ({}, ALPHAS | GAMMAS),
    "no-sap": ({"algorithm.use_sap": False}, ALPHAS | GAMMAS),
    "no-rap": ({"algorithm.use_rap": False}, GAMMAS | {"algorithm.uct_weight": [1, 4]}),
    "depth-1": ({"algorithm.depth": 1}, {"algorithm.alpha": [0.05, 0.2, 0.7, 0.95]}),
    "sap-alone": ({"algorithm.act_by_search": False}, ALPHAS | GAMMAS),
}


def tune_baseline(name: str) -> None:
    preset, episodes, ranges = RANGES[name]
    evaluator = Evaluator(load_spec(preset).task, episodes)
    seeds = make_episode_seeds(0, episodes, VALIDATION_SEEDS)

    def compute_penalized_steps(trial: optuna.Trial) -> float:
        settings = {
            key: (trial.suggest_int if type(low) is int else trial.suggest_float)(
                key, low, high, log=True
            )
            for key, (low, high) in ranges.items()
        }
        agent = make_baseline(name, evaluator.task_info, **settings)
        records = evaluator.run_episodes(agent, seeds)
        # In a spreading fire, survival outweighs speed.
        failure_penalty = evaluator.envs.max_steps * (100 if name == "replan" else 1)
        return fmean(
            record["length"] if record["success"] else failure_penalty for record in records
        )

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(compute_penalized_steps, TRIAL_COUNT * (3 if name in FAST_BASELINES else 1))
    print(name, study.best_value, study.best_params, flush=True)


def tune_unseen_cost() -> None:
    """Tunes `wary-replan` by SPL, since it always succeeds."""
    evaluator = Evaluator(load_spec("any-building").task.for_split("validation"), 3000)
    seeds = make_episode_seeds(0, 3000, VALIDATION_SEEDS)
    for unseen_cost in (1, 1.5, 2, 2.5, 3, 4, 6, 12):
        agent = make_baseline("wary-replan", evaluator.task_info, unseen_cost=unseen_cost)
        print(
            "wary-replan",
            compute_metrics(evaluator.run_episodes(agent, seeds))["spl"],
            unseen_cost,
            flush=True,
        )


def tune_ablation(name: str) -> None:
    overrides, grid = GRIDS[name]
    space = {key: {"grid": values} for key, values in grid.items()}
    spec = {"base": "source", "name": name, "seed": 100, "storage": BUILD_DIRECTORY / "tuning"}
    spec |= {
        "sweep": {"space": space},
        "tracking": {"uri": f"sqlite:///{BUILD_DIRECTORY}/runs/mlflow.db"},
    }
    short_run_overrides = {"stop.steps": 20480, "algorithm.lr_decay_steps": 20480}
    short_run_overrides |= {"evaluation.episodes": 1000, "evaluation.final_episodes": 1}
    for trial in wayout.sweep(spec, overrides | short_run_overrides, progress=False)["trials"]:
        print(name, trial["score"], trial["params"], flush=True)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    jobs = {name: partial(tune_baseline, name) for name in RANGES} | {
        "wary-replan": tune_unseen_cost
    }
    jobs |= {name: partial(tune_ablation, name) for name in GRIDS}
    for name in sys.argv[1:] or jobs:
        jobs[name]()
