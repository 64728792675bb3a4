import math
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayout.platform.config.metric_names import DIRECTIONS
from wayout.platform.evaluation.metrics import (
    WORST_FITNESS,
    compute_fitness,
    compute_ranks,
    get_ranking_key,
    meets_quality,
    pool_evaluations,
)
from wayout.platform.storage.locations import open_storage
from wayout.platform.storage.metrics_log import MetricsLog, make_metrics_row, prefix_metrics
from wayout.platform.tuning.definition import load_sweep
from wayout.platform.tuning.history import OBJECTIVE, SCORED_STEPS, get_evaluation_rows
from wayout.platform.tuning.optuna_search import NumberedOptunaSearch, compute_importances
from wayout.platform.tuning.results import select_best_seed
from wayout.platform.tuning.search import build_scheduler
from wayout.platform.tuning.table import format_trial_rows
from wayout.platform.tuning.trial_store import (
    TrialRecord,
    TrialStore,
    get_trial_storage,
    summarize_evaluations,
)


def make_evaluation(success_rate, mean_steps=None, death_rate=0.0, mean_return=-20.0, **overrides):
    return {
        "success_rate": success_rate,
        "mean_steps": mean_steps,
        "death_rate": death_rate,
        "timeout_rate": 1 - (success_rate or 0) - death_rate,
        "false_report_rate": 0.0,
        "mean_return": mean_return,
        "spl": None,
        "shortest_rate": None,
    } | overrides


WORKING = make_evaluation(0.9, 40, death_rate=0.05, mean_return=-40, false_report_rate=0.02)
LUCKY = make_evaluation(0.005, 2.1, death_rate=0.995, mean_return=-2)
IDLE = make_evaluation(0.0, mean_return=-100)
DYING = make_evaluation(0.0, death_rate=1.0, mean_return=-1)
# The env sets `is_success` only on a success.
UNFLAGGED = make_evaluation(None, death_rate=1.0, mean_return=-1)
FAILING = [LUCKY, IDLE, DYING, UNFLAGGED]


def make_sweep(metric, **section):
    space = {"algorithm.gamma": {"uniform": [0, 1]}, "task.radius": {"uniform": [0, 0.4]}}
    return load_sweep({"base": "maze", "sweep": {"space": space, "metric": metric} | section}, {})


def make_record(number, seed_evaluations, metric, gamma=0.5, radius=0.0):
    point = {"algorithm.gamma": gamma, "task.radius": radius}
    summary = summarize_evaluations(seed_evaluations, metric)
    return TrialRecord(number=number, point=point, status="finished", **summary)


def make_trial_store(evaluations, metric):
    entries = [
        make_record(number, [evaluation], metric)
        for number, evaluation in enumerate(evaluations, start=1)
    ]
    return TrialStore(entries={record.number: record for record in entries})


def get_ranked_numbers(evaluations, metric):
    return [
        record.number
        for record in make_trial_store(evaluations, metric).get_ranked_trials(make_sweep(metric))
    ]


def compute_objective(evaluation, metric):
    return compute_fitness(evaluation, metric).to_objective()


@pytest.mark.parametrize("metric", sorted(DIRECTIONS.keys() - {"spl", "shortest_rate"}))
def test_no_metric_prefers_a_failing_policy(metric):
    evaluations = [*FAILING, None, WORKING]
    assert get_ranked_numbers(evaluations, metric)[0] == len(evaluations)
    for evaluation in FAILING:
        objective = compute_objective(evaluation, metric)
        assert WORST_FITNESS.to_objective() < objective < compute_objective(WORKING, metric)
    record = make_record(1, [*FAILING, WORKING], metric)
    assert select_best_seed(make_sweep(metric), record) == len(FAILING)


@pytest.mark.parametrize("metric", ["timeout_rate", "mean_return", "score"])
def test_dying_does_not_beat_timing_out(metric):
    assert get_ranked_numbers([DYING, IDLE], metric) == [2, 1]
    assert compute_objective(DYING, metric) < compute_objective(IDLE, metric)


@pytest.mark.parametrize(
    ("metric", "worse", "better"),
    [
        ("mean_steps", make_evaluation(1.0, 24), make_evaluation(0.97, 23.9)),
        ("mean_steps", make_evaluation(0.61, 24), make_evaluation(0.6, 18)),
        ("mean_steps", make_evaluation(0.96, 10), make_evaluation(1.0, 24)),
        ("death_rate", make_evaluation(0.99, 9, death_rate=0.01), make_evaluation(0.98, 9)),
        ("timeout_rate", make_evaluation(0.99, 9), make_evaluation(0.98, 9, death_rate=0.02)),
        ("mean_return", make_evaluation(1.0, 9), make_evaluation(0.99, 9, mean_return=-19.99)),
        (
            "mean_return",
            make_evaluation(None, mean_return=499.9),
            make_evaluation(None, mean_return=500),
        ),
        (
            "false_report_rate",
            make_evaluation(1.0, 9, false_report_rate=None),
            make_evaluation(1.0, 9),
        ),
        (
            "timeout_rate",  # CartPole: a pole that falls never times out
            make_evaluation(None, mean_return=9, timeout_rate=0.0),
            make_evaluation(None, mean_return=500, timeout_rate=1.0),
        ),
        ("spl", make_evaluation(1.0, 9, spl=0.5), make_evaluation(0.9, 9, spl=0.8)),
    ],
)
def test_metric_decides_only_among_comparable_policies(metric, worse, better):
    assert get_ranked_numbers([worse, better], metric) == [2, 1]
    assert compute_objective(worse, metric) < compute_objective(better, metric)


def test_leaderboard_matches_the_documented_example():
    pairs = [(0.005, 2.1), (0.9, 15), (1.0, 24), (0.98, 18), (0.0, None)]
    trial_store = make_trial_store([make_evaluation(*pair) for pair in pairs], "mean_steps")
    rows = format_trial_rows(trial_store.get_leaderboard(make_sweep("mean_steps")), "mean_steps")
    assert [row[3:5] for row in rows] == [
        ["mean_steps", "success"],
        ["18", "98.0%"],
        ["24", "100.0%"],
        ["15", "90.0%"],
        ["2.1", "0.5%"],
        ["", "0.0%"],
    ]


@given(
    st.lists(st.tuples(st.integers(0, 100), st.floats()), min_size=1, max_size=8),
    st.sampled_from(["mean_steps", "mean_return", "score"]),
)
def test_best_trial_has_near_maximal_success_rate_and_objectives_are_finite(pairs, metric):
    evaluations = [make_evaluation(count / 100, value, mean_return=value) for count, value in pairs]
    fitnesses = [compute_fitness(evaluation, metric) for evaluation in evaluations]
    best_evaluation = evaluations[compute_ranks(fitnesses).index(0)]
    assert best_evaluation["success_rate"] >= 0.9699 * max(
        evaluation["success_rate"] for evaluation in evaluations
    )
    assert all(math.isfinite(fitness.to_objective()) for fitness in fitnesses)


def test_mean_steps_of_several_seeds_is_the_mean_over_their_successes():
    pooled = pool_evaluations([make_evaluation(0.1, 2), make_evaluation(0.9, 22), IDLE, UNFLAGGED])
    assert (pooled["success_rate"], pooled["mean_steps"]) == pytest.approx((0.25, 20))
    assert pool_evaluations([WORKING, None]) is None


def test_asha_replay_is_not_dominated_by_a_failing_trial():
    sweep = make_sweep("mean_steps", scheduler="asha", asha={"grace_steps": 100})
    directory = open_storage("sweep")
    for number in (1, 2, 3):
        (path := get_trial_storage(directory, number).path).mkdir(parents=True)
        MetricsLog(path).append(100, prefix_metrics("eval", LUCKY) | {"sweep/score": 2.1})
    scheduler = build_scheduler(sweep, make_trial_store([LUCKY] * 3, "mean_steps"), directory)
    decisions = []
    for index, evaluation in enumerate([IDLE, WORKING]):
        trial = SimpleNamespace(trial_id=str(index))
        scheduler.on_trial_add(None, trial)
        result = {SCORED_STEPS: 100, OBJECTIVE: compute_objective(evaluation, "mean_steps")}
        decisions.append(scheduler.on_trial_result(None, trial, result))
    assert decisions == ["STOP", "CONTINUE"]


def test_info_metric_ranks_trials_and_is_kept_in_history():
    metric = "info/clearance"
    evaluations = [WORKING | {metric: value} for value in (0.2, 0.7, 0.4)]
    assert get_ranked_numbers(evaluations, metric) == [2, 3, 1]
    row = make_metrics_row(100, prefix_metrics("eval", evaluations[1]))
    (row,) = get_evaluation_rows(make_sweep(metric), [row])
    assert row["metrics"]["sweep/score"] == 0.7


def test_optuna_and_importances_follow_success():
    """`gamma` decides success, and `radius` decides `mean_steps`, which is lower on failure."""
    entries = {}
    for number in range(1, 21):
        gamma, radius = number / 21, (number * 7 % 20) / 50
        evaluation = make_evaluation(
            1.0 if gamma > 0.5 else 0.01, 2 + 100 * radius + 10 * (gamma > 0.5)
        )
        entries[number] = make_record(number, [evaluation], "mean_steps", gamma, radius)
    sweep = make_sweep("mean_steps", search="optuna")
    search = NumberedOptunaSearch(sweep, TrialStore(entries=entries), list(range(21, 31)))
    points = [search.suggest(str(index))["trial"]["point"] for index in range(10)]
    assert sum(point["algorithm.gamma"] > 0.5 for point in points) >= 8
    assert compute_importances(sweep, list(entries.values()))["algorithm.gamma"] > 0.5


@pytest.mark.parametrize(
    "quality",
    [
        {"mean_steps": 50},
        {"death_rate": 0},
        {"timeout_rate": 0},
        {"false_report_rate": 0},
        {"mean_return": -50},
        {"score": -50},
        {"mean_steps": 50, "death_rate": 1},
    ],
)
def test_failing_policy_neither_meets_quality_nor_is_kept(quality):
    working = make_evaluation(1.0, 40, mean_return=-40)
    assert meets_quality(working, quality)
    # The last `quality` explicitly allows every episode but one to end in death.
    failing = [IDLE, DYING] if quality.get("death_rate") else [LUCKY, IDLE, DYING]
    assert not any(meets_quality(evaluation, quality) for evaluation in failing)
    assert all(
        get_ranking_key(evaluation, quality) < get_ranking_key(WORKING, quality)
        for evaluation in failing
    )


def test_quality_allows_the_failures_that_it_names():
    assert not meets_quality(WORKING, {"mean_steps": 50})
    assert meets_quality(WORKING, {"mean_steps": 50, "success_rate": 0.9})
    assert meets_quality(WORKING, {"death_rate": 0.1})


def test_quality_on_a_task_without_success_needs_a_level_on_the_return():
    fallen_pole = make_evaluation(None, mean_return=9, timeout_rate=0.0)
    assert not meets_quality(fallen_pole, {"timeout_rate": 0})
    assert meets_quality(fallen_pole, {"timeout_rate": 0, "mean_return": 5})
