import csv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import are_equal, read_weights, run_wayout
from toy_envs import make_guess_spec

import wayout
from wayout.platform.config.loader import SPEC_FILE, load_spec, store_spec
from wayout.platform.evaluation.compare import _identify_training
from wayout.platform.evaluation.comparison_table import AgentGroup, summarize_groups
from wayout.platform.evaluation.confidence_intervals import (
    compute_mean_interval,
    compute_rate_interval,
)


def test_intervals_on_known_values():
    assert compute_mean_interval(np.array([[1.0, 2, 3, 4]])) == pytest.approx(
        (2.5, 0.446, 4.554), abs=1e-3
    )
    assert compute_rate_interval(np.ones((1, 100))) == pytest.approx((1, 0.963, 1), abs=1e-3)
    masked_interval = compute_mean_interval(
        np.array([[1.0, 3, 99]]), np.array([[True, True, False]])
    )
    assert masked_interval == compute_mean_interval(np.array([[1.0, 3]]))


def test_intervals_stay_within_the_range_of_their_metric():
    records = [
        {"success": 1.0, "spl": spl, "length": length, "return": 0.0}
        for spl, length in ((1.0, 1.0), (0.1, 40.0), (1.0, 2.0))
    ]
    agents = {"agent": SimpleNamespace(inputs_description="nothing")}
    (row,) = summarize_groups([AgentGroup("agent", False, agents, [records], [0.01, 0.01, 2.0])])
    assert (row["spl_low"], row["spl_high"], row["mean_steps_low"]) == (0, 1, 1)
    assert 0 < row["ms_per_decision_low"] < row["ms_per_decision"] == pytest.approx(2.02 / 3)


def test_duplicate_policies_do_not_narrow_the_interval():
    values = np.random.default_rng(0).random((1, 50))
    assert compute_mean_interval(values.repeat(5, 0)) == pytest.approx(
        compute_mean_interval(values)
    )


def test_pooled_intervals_cover_the_true_mean_when_seeds_differ():
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(400):
        values = rng.normal(0, 1, (3, 1)) + rng.normal(0, 3, (1, 100))
        _, low, high = compute_mean_interval(values + rng.normal(0, 1, (3, 100)))
        covered_count += low < 0 < high
    assert 0.93 < covered_count / 400 < 1


@pytest.mark.parametrize(
    ("overrides", "is_pooled"),
    [
        ({"seed": 1}, True),
        ({"evaluation.final_episodes": 7}, True),
        ({"evaluation.keep": "last"}, False),
        ({"evaluation.episodes": 7}, False),
    ],
)
def test_only_runs_that_select_their_policy_alike_are_pooled(tmp_path, overrides, is_pooled):
    keys = set()
    for changes in ({}, overrides):
        store_spec(load_spec(make_guess_spec(), changes), tmp_path)
        keys.add(_identify_training(tmp_path / SPEC_FILE)[0])
    assert (len(keys) == 1) == is_pooled


def test_seeds_of_one_spec_are_pooled_and_logged(store):
    runs = [wayout.train(make_guess_spec(), seed=seed)["run_dir"] for seed in (0, 1)]
    assert not are_equal(*map(read_weights, runs))
    result = wayout.compare(make_guess_spec(), [*runs, "random"], ["evaluation.final_episodes=200"])
    learned, random_baseline = result["agents"]
    assert (learned["agent"], learned["seeds"], learned["mean_return"]) == ("guess", 2, 5)
    assert random_baseline["mean_return"] == pytest.approx(2.5, abs=0.3)
    width = random_baseline["mean_return_high"] - random_baseline["mean_return_low"]
    assert width == pytest.approx(2 * 1.96 * (1.25 / 200) ** 0.5, rel=0.15)
    assert 0 < learned["ms_per_decision"] < 50
    expected = {"comparison.csv", "comparison.md", "pictures/intervals.png"}
    assert expected <= store.list_artifacts(result["mlflow_run_id"])
    episodes = csv.DictReader(Path(result["run_dir"], "episodes.csv").read_text().splitlines())
    assert len(list(episodes)) == 600
    with pytest.raises(wayout.InputError, match="already holds"):
        wayout.compare(make_guess_spec(), runs, out=result["run_dir"])
    with pytest.raises(wayout.InputError, match="adds nothing"):
        wayout.compare(make_guess_spec(), [runs[0], f"{runs[0]}/policy"])


def test_compare_command_prints_a_table(store):
    process = run_wayout(
        "compare", "source", "bayes", "random", "task.max_steps=50", "--episodes", 20, fork=True
    )
    assert process.returncode == 0
    assert "true signal model" in process.stdout
    with pytest.raises(
        wayout.InputError, match="a baseline for source or evacuation with a fire, not for maze"
    ):
        wayout.compare("maze", ["bayes"])
