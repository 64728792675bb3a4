"""A sweep's outputs: the leaderboard, the plots and the best trial."""

import shutil
from typing import Any

from wayout.platform.config.loader import SPEC_FILE, load_spec, store_spec
from wayout.platform.config.metric_names import HIGHER
from wayout.platform.config.stopping import get_evaluation_budget
from wayout.platform.evaluation.agent_loader import BEST_DIRECTORY
from wayout.platform.evaluation.metrics import compute_fitness, compute_ranks, get_direction
from wayout.platform.evaluation.report import PLOT_DIRECTORY, evaluate_and_plot
from wayout.platform.storage.local import RunStorage
from wayout.platform.storage.metrics_log import METRICS_FILE, read_metrics_rows
from wayout.platform.storage.policies import POLICY_DIRECTORY
from wayout.platform.storage.tables import format_markdown_table, write_csv
from wayout.platform.tuning.definition import Sweep
from wayout.platform.tuning.history import get_evaluation_rows
from wayout.platform.tuning.table import MAX_TABLE_ROWS, format_trial_rows, get_metric_columns
from wayout.platform.tuning.trial_store import (
    TrialRecord,
    TrialStore,
    get_seed_prefixes,
    get_trial_storage,
)

LEADERBOARD_FILE = "leaderboard.csv"


def select_best_seed(sweep: Sweep, record: TrialRecord) -> int:
    """Returns the index of the trial's best seed, by the rule that ranks trials."""
    metric = sweep.settings.metric
    fitnesses = [compute_fitness(evaluation, metric) for evaluation in record.seed_evaluations]
    return compute_ranks(fitnesses).index(0)


def is_result_outdated(sweep: Sweep, trial_store: TrialStore, result: dict[str, Any]) -> bool:
    """Whether `result` was ranked without success rates, and its policy is not the best."""
    if "success_rate" in result["trials"][0]:
        return False
    best_trial = trial_store.get_ranked_trials(sweep)[0]
    if best_trial.score is None:
        return False
    seed_scores = [score for score in best_trial.seed_scores if score is not None]
    best_score = (max if get_direction(sweep.settings.metric) == HIGHER else min)(seed_scores)
    is_same_seed = best_trial.seed_scores.index(best_score) == select_best_seed(sweep, best_trial)
    return best_trial.number != result["best"]["trial"] or not is_same_seed


def export_best_trial(sweep: Sweep, storage: RunStorage, best_trial: TrialRecord) -> dict[str, Any]:
    """Copies the trial's best policy and its spec to `best/`, and evaluates it on test episodes.

    Returns the `best` entry of the sweep's result.
    """
    prefix = get_seed_prefixes(sweep.settings.seeds)[select_best_seed(sweep, best_trial)]
    policy_path, best_directory = prefix + POLICY_DIRECTORY, storage.path / BEST_DIRECTORY
    trial_storage = get_trial_storage(storage, best_trial.number)
    trial_storage.pull(policy_path, METRICS_FILE)
    shutil.copytree(
        trial_storage.path / policy_path, best_directory / POLICY_DIRECTORY, dirs_exist_ok=True
    )
    shutil.copy(trial_storage.path / METRICS_FILE, best_directory)
    spec = load_spec(best_directory / POLICY_DIRECTORY / SPEC_FILE)
    store_spec(spec, best_directory)
    budgets = (
        get_evaluation_budget(sweep.settings.seconds, TrialStore.read(storage).seconds),
        get_evaluation_budget(spec.stop.seconds, best_trial.seconds / sweep.settings.seeds),
    )
    time_budget = min((budget for budget in budgets if budget is not None), default=None)
    return {
        "trial": best_trial.number,
        "params": sweep.get_display_values(best_trial.point),
        "score": best_trial.score,
        "evaluation": evaluate_and_plot(spec, best_directory, time_budget),
    }


def write_leaderboard(leaderboard: list[dict[str, Any]], metric: str, storage: RunStorage) -> None:
    status_columns = [*get_metric_columns(leaderboard, metric), "status", "env_steps", "error"]
    rows = [
        [
            rank,
            trial["trial"],
            trial["score"],
            *trial["params"].values(),
            *map(trial.get, status_columns),
        ]
        for rank, trial in enumerate(leaderboard, start=1)
    ]
    header = ["rank", "trial", metric, *leaderboard[0]["params"], *status_columns]
    write_csv(storage.path / LEADERBOARD_FILE, [header, *rows])


def format_leaderboard(leaderboard: list[dict[str, Any]], metric: str) -> str:
    """Returns the top rows as a Markdown table, for the description of the MLflow run."""
    return format_markdown_table(format_trial_rows(leaderboard[:MAX_TABLE_ROWS], metric))


def draw_sweep_plots(sweep: Sweep, trial_store: TrialStore, storage: RunStorage) -> None:
    from wayout.platform.tuning.optuna_search import compute_importances
    from wayout.platform.tuning.plots import draw_importance, draw_trials

    scored_trials = [
        record
        for record in trial_store.get_ranked_trials(sweep)
        if any(record.seed_evaluations) and not record.error
    ]
    directories = [get_trial_storage(storage, record.number).path for record in scored_trials]
    metrics_logs = [get_evaluation_rows(sweep, read_metrics_rows(path)) for path in directories]
    plot_directory = storage.path / PLOT_DIRECTORY
    draw_trials(sweep, scored_trials, metrics_logs, plot_directory / "curves.png")
    importances = compute_importances(sweep, scored_trials)
    draw_importance(sweep, scored_trials, importances, plot_directory / "importance.png")
