import csv
import itertools
from pathlib import Path

import pytest
from support import PROJECT_ROOT

import wayout
from wayout.platform.storage.locations import open_storage
from wayout.platform.tuning.definition import check_resources, check_sweep, load_sweep
from wayout.platform.tuning.results import format_leaderboard, write_leaderboard
from wayout.platform.tuning.search import generate_points

LEARNING_RATE_SPACE = {"algorithm.lr": {"loguniform": [1e-4, 1e-2]}}


def list_trial_values(changes=None, **section):
    sweep = load_sweep({"base": "maze", "sweep": section}, changes or {})
    points = itertools.islice(generate_points(sweep), sweep.settings.get_trial_count())
    return [sweep.settings.get_values(point) for point in points]


@pytest.mark.parametrize(
    "path", sorted(PROJECT_ROOT.glob("tune_configs/*.yaml")), ids=lambda path: path.name
)
def test_bundled_sweep_configs_are_valid(path):
    sweep = load_sweep(path, {})
    check_sweep(sweep)
    assert sweep.settings.get_trial_count() * sweep.settings.seeds >= 4


def test_grid_search_yields_each_combination_once():
    space = {"algorithm": {"n_step": {"integer": [1, 3]}, "hidden": {"choice": [[8], [8, 8]]}}}
    trials = list_trial_values(space=space, search="grid")
    pairs = [(trial["algorithm.n_step"], len(trial["algorithm.hidden"])) for trial in trials]
    assert sorted(pairs) == list(itertools.product([1, 2, 3], [1, 2]))


def test_random_search_covers_ranges_and_is_reproducible():
    space = LEARNING_RATE_SPACE | {
        "algorithm.n_step": {"integer": [1, 3]},
        "task.radius": {"uniform": [0, 0.4]},
    }
    trials = list_trial_values(space=space, trials=400)
    assert {trial["algorithm.n_step"] for trial in trials} == {1, 2, 3}
    assert sum(trial["algorithm.lr"] < 1e-3 for trial in trials) == pytest.approx(200, abs=30)
    assert sum(trial["task.radius"] < 0.1 for trial in trials) == pytest.approx(100, abs=30)
    assert list_trial_values(space=space, trials=5) == trials[:5]
    assert list_trial_values({"seed": 1}, space=space, trials=5) != trials[:5]


def test_overridden_key_is_removed_from_space():
    trials = list_trial_values(
        {"algorithm.lr": 0.1}, space=LEARNING_RATE_SPACE | {"seed": {"grid": [1, 2]}}
    )
    assert trials == [{"seed": 1}, {"seed": 2}]


@pytest.mark.parametrize(
    ("section", "expected_message"),
    [
        ({"space": {"algorithm.gama": {"uniform": [0, 1]}}}, "did you mean 'gamma'"),
        ({"space": {"algorithm.gamma": {"uniform": [0.9, 0.5]}}}, "range from 0.9 to 0.5 is empty"),
        ({"space": {"algorithm.gamma": {"uniform": [0.5, 2]}}}, "space.algorithm.gamma: should be"),
        ({"space": {"algorithm.gamma": {"grid": []}}}, "list of values is empty"),
        ({"space": {"algorithm.gamma": [0.5, 0.9]}}, "expected one of"),
        ({"space": {"algorithm.lr": {"loguniform": [0, 1]}}}, "greater than 0"),
        ({"space": {"algorithm.n_step": {"uniform": [1, 5]}}}, "valid integer"),
        ({"space": {"task.map": {"grid": ["none.txt"]}}}, "no such file"),
        ({"space": {"resources.runners": {"grid": [0, 999]}}}, "runners: a trial needs 1000"),
        ({"space": {"seed": {"integer": [0, 10**9]}}, "search": "grid"}, "exceeds the limit"),
        ({"space": {"algorithm.name": {"grid": ["dqn", "ddpg"]}}}, "ddpg needs bounded"),
        ({"space": {"algorithm.encoder": {"grid": [None, "absent:Net"]}}}, "no module named"),
        ({"space": {"algorithm.conv": {"grid": [[], [[4, 3, 1]]]}}}, "conv needs an image"),
        ({"space": {}}, "at least 1"),
        ({"space": LEARNING_RATE_SPACE, "metric": "info/clearance"}, "task.info_metrics"),
        ({"space": LEARNING_RATE_SPACE, "search": "grid"}, "needs listed values"),
        ({"space": LEARNING_RATE_SPACE, "metric": "succes_rate"}, "did you mean 'success_rate'"),
        ({"space": {"algorithm.hidden": {"grid": [[8]]}}, "scheduler": "pbt"}, "during training"),
    ],
)
def test_invalid_sweep_is_rejected_before_any_trial(section, expected_message):
    with pytest.raises(wayout.InputError, match=expected_message):
        wayout.sweep({"base": "maze", "sweep": section})
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("overrides", "key", "required_cpus"),
    [
        ({"algorithm.threads": 64}, "algorithm.threads", 64),
        ({"algorithm.threads": 8, "resources.runners": 1}, "algorithm.threads", 9),
        ({"algorithm.threads": 2, "resources.runners": 20}, "resources.runners", 22),
        ({"resources.runners": 8}, "resources.runners", 9),
        ({"resources.runners": 1, "sweep.seeds": 10}, "sweep.seeds", 11),
        ({"resources.runners": 2, "resources.cpus_per_runner": 6}, "resources.cpus_per_runner", 13),
    ],
)
def test_cpu_shortage_names_the_responsible_setting(overrides, key, required_cpus):
    sweep = load_sweep({"base": "maze", "sweep": {"space": LEARNING_RATE_SPACE}}, overrides)
    with pytest.raises(wayout.InputError, match=f": {key}: a trial needs {required_cpus} CPUs"):
        check_resources(sweep, 8)
    check_resources(sweep, required_cpus)


def test_leaderboard_escapes_csv_formulas_and_markdown():
    trial = {"trial": 1, "score": -1.0, "status": "finished", "env_steps": 5, "error": None}
    leaderboard = [trial | {"params": {"task.map": "=SUM(A1)|![x](y)"}}]
    write_leaderboard(leaderboard, "score", open_storage("."))
    (row,) = csv.DictReader(Path("leaderboard.csv").read_text().splitlines())
    assert (row["task.map"], row["score"]) == ("'=SUM(A1)|![x](y)", "-1.0")
    assert "![" not in format_leaderboard(leaderboard, "score")
    assert (
        len({line.count("|") for line in format_leaderboard(leaderboard, "score").splitlines()})
        == 1
    )
