"""Wall time of one tracked sweep in a new store: Wayout, and Optuna with SB3 and MLflow."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.runs import run_command
from benchmarks.tables import PROJECT_ROOT
from benchmarks.throughput import Workload, build_peer_model
from wayout.common.files import dump_yaml

TRIAL_COUNT, PROCESS_COUNT, STEPS_PER_TRIAL, EVALUATION_COUNT, EPISODE_COUNT = 16, 2, 5120, 2, 20
LEARNING_RATES = (1e-4, 1e-2)
WORKLOAD = Workload("dqn", 1, 64)


def measure_wayout() -> float:
    with tempfile.TemporaryDirectory() as directory:
        space = {"algorithm.lr": {"loguniform": list(LEARNING_RATES)}}
        spec = {
            "task": "maze",
            "algorithm": {"name": "dqn"} | WORKLOAD.get_settings() | {"conv": []},
            "stop": {"steps": STEPS_PER_TRIAL},
            "evaluation": {
                "every_steps": STEPS_PER_TRIAL // EVALUATION_COUNT,
                "episodes": EPISODE_COUNT,
            },
            "tracking": {"uri": "sqlite:///mlflow.db"},
            "sweep": {
                "search": "optuna",
                "trials": TRIAL_COUNT,
                "concurrency": PROCESS_COUNT,
                "space": space,
            },
        }
        Path(directory, "sweep.yaml").write_text(dump_yaml(spec))
        result = run_command("sweep", f"{directory}/sweep.yaml", "--out", f"{directory}/out")
    if [trial["env_steps"] for trial in result["trials"]] != [STEPS_PER_TRIAL] * TRIAL_COUNT:
        raise RuntimeError(f"expected {TRIAL_COUNT} trials of {STEPS_PER_TRIAL} env steps")
    return result["wall_seconds"]


def measure_optuna_sb3_baseline() -> float:
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.monotonic()
        command = [sys.executable, "-m", "benchmarks.sweeps", directory]
        subprocess.run(command, check=True, cwd=PROJECT_ROOT, capture_output=True)
        return time.monotonic() - start_time


def _run_optuna_sb3_baseline(directory: str) -> None:
    """Imports Optuna, Stable-Baselines3 and MLflow once, and then forks the workers."""
    import multiprocessing

    import wayout.platform.tracking  # noqa: F401 (it keeps MLflow from reporting usage)

    # isort: split
    import mlflow
    import optuna
    from stable_baselines3.common.evaluation import evaluate_policy

    from benchmarks.peers import VecEnvAdapter

    mlflow.set_tracking_uri(f"sqlite:///{directory}/mlflow.db")
    mlflow.set_experiment(
        experiment_id=mlflow.create_experiment("baseline", f"{directory}/artifacts")
    )
    journal = optuna.storages.journal.JournalFileBackend(f"{directory}/optuna.log")
    optuna.create_study(storage=optuna.storages.JournalStorage(journal), direction="maximize")

    def objective(trial: optuna.Trial) -> float:
        learning_rate = trial.suggest_float("lr", *LEARNING_RATES, log=True)
        model, returns = build_peer_model("SB3", WORKLOAD, learning_rate=learning_rate), []
        with mlflow.start_run():
            mlflow.log_params(trial.params)
            for _ in range(EVALUATION_COUNT):
                model.learn(
                    STEPS_PER_TRIAL // EVALUATION_COUNT,
                    reset_num_timesteps=False,
                    log_interval=None,
                )
                envs = VecEnvAdapter(WORKLOAD.env_id, EPISODE_COUNT)
                returns.append(evaluate_policy(model, envs, EPISODE_COUNT, warn=False)[0])
                metrics = {"return": returns[-1], "loss": model.logger.name_to_value["train/loss"]}
                mlflow.log_metrics(metrics, model.num_timesteps)
            model.save(path := f"{directory}/{trial.number}.zip")
            mlflow.log_artifact(path)
        return max(returns)

    def run_worker() -> None:
        study = optuna.load_study(study_name=None, storage=optuna.storages.JournalStorage(journal))
        study.optimize(objective, TRIAL_COUNT // PROCESS_COUNT)

    workers = [
        multiprocessing.get_context("fork").Process(target=run_worker) for _ in range(PROCESS_COUNT)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    _run_optuna_sb3_baseline(sys.argv[1])
