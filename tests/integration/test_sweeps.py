import csv
import os
import re
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import (
    PROJECT_ROOT,
    WAYOUT,
    are_equal,
    find_children_by_title,
    get_live_processes,
    read_weights,
    start_background_process,
    wait_until,
)
from toy_envs import make_guess_spec

import wayout
from wayout.common.errors import RunError
from wayout.common.files import dump_yaml
from wayout.platform.storage.checkpoints import read_checkpoint
from wayout.platform.storage.metrics_log import group_by_metric, read_metrics_rows

REWARD_SCALE_KEY = "task.arguments.reward_scale"


def make_guess_sweep(space, steps=600, step_delay=0.0, **section):
    return make_guess_spec(steps, step_delay=step_delay) | {"sweep": {"space": space, **section}}


def sort_trials_by_number(result):
    return sorted(result["trials"], key=lambda trial: trial["trial"])


@pytest.fixture(scope="module", autouse=True)
def _share_ray_session():
    with wayout.ray_session():
        yield


def test_grid_search_exports_retrainable_best_spec(store):
    space = {REWARD_SCALE_KEY: {"grid": [1, 2]}, "task.arguments.fault": {"grid": [None, "raise"]}}
    result = wayout.sweep(make_guess_sweep(space, seeds=2), out="sweep")
    assert [(trial["score"], trial["status"]) for trial in result["trials"]] == [
        (10, "finished"),
        (5, "finished"),
        (None, "failed"),
        (None, "failed"),
    ]
    assert result["trials"][0]["seed_scores"] == [10, 10]
    assert result["best"]["params"] == {REWARD_SCALE_KEY: 2, "task.arguments.fault": None}
    assert result["best"]["evaluation"]["episodes"] == 10
    assert not are_equal(
        read_weights("sweep/trials/001/repeat-1"), read_weights("sweep/trials/001/repeat-2")
    )
    assert not list(Path("sweep").rglob("checkpoints"))

    children = store.get_child_runs(result["mlflow_run_id"])
    assert [(child.info.run_name, child.info.status) for child in children] == [
        ("1: reward_scale=1, fault=null", "FINISHED"),
        ("2: reward_scale=1, fault=raise", "FAILED"),
        ("3: reward_scale=2, fault=null", "FINISHED"),
        ("4: reward_scale=2, fault=raise", "FAILED"),
    ]
    assert "the simulator broke" in children[3].data.tags["wayout.error"]
    expected = {"leaderboard.csv", "pictures/curves.png", "pictures/importance.png"}
    expected |= {"best/spec.yaml", "best/policy/policy.safetensors"}
    assert expected <= store.list_artifacts(result["mlflow_run_id"])
    wayout.train(result["best"]["spec"], out="again")
    assert are_equal(read_weights("again"), read_weights("sweep/best"))


def test_asha_stops_low_ranked_trials_after_resume_with_user_modules_and_initial_weights(store):
    overrides = {
        "task.wrappers": "sample_wrappers:ScaleReward",
        "algorithm.encoder": "user_encoders:Linear",
    }
    wayout.train(make_guess_spec(), overrides, seed=1, out="source")
    source_weights = read_weights("source")
    section = {"scheduler": "asha", "concurrency": 1, "trials": 2}
    spec = make_guess_sweep({REWARD_SCALE_KEY: {"grid": [3, 2, 1, 4]}}, 600, **section)
    first = wayout.sweep(spec, overrides, init_from="source", out="sweep")
    shutil.rmtree("source")
    with pytest.raises(wayout.InputError, match="--allow-import sample_wrappers"):
        wayout.resume("sweep", ["sweep.trials=4"])
    result = wayout.resume("sweep", ["sweep.trials=4"], allow_imports=first["user_modules"])
    # The wrapper doubles the return, which the initial weights maximize from step 0.
    for trial, expected_return in zip(sort_trials_by_number(result), [30, 20, 10, 40], strict=True):
        row = read_metrics_rows(Path(trial["run_dir"]))[0]
        assert (row["step"], row["metrics"]["eval/mean_return"]) == (0, expected_return)
    assert read_weights("sweep/best").keys() == source_weights.keys()
    assert any(name.endswith(".linear.weight") for name in source_weights)  # the encoder's
    assert sort_trials_by_number(result)[:2] == sort_trials_by_number(first)
    assert [trial["env_steps"] for trial in sort_trials_by_number(result)] == [600, 400, 400, 600]
    assert result["best"]["trial"] == 4
    children = store.get_child_runs(result["mlflow_run_id"])
    assert not any("init_from.weights" in child.data.params for child in children)
    stopped_early_flags = ["wayout.stopped_early" in child.data.tags for child in children]
    assert stopped_early_flags == [False, True, True, False]
    assert children[1].info.run_name == "2: reward_scale=2 (stopped early)"


def copy_version_1_sweep():
    """Its stored best trial, 1, succeeds in 20% of episodes; trial 2 succeeds in all."""
    shutil.copytree(PROJECT_ROOT / "tests/fixtures/version-1/sweep", "sweep")


def test_version_1_sweep_exports_the_working_policy_on_resume(store):
    copy_version_1_sweep()
    result = wayout.resume("sweep")
    assert [(trial["trial"], trial["success_rate"] == 1) for trial in result["trials"]] == [
        (2, True),
        (1, False),
    ]
    assert result["best"]["evaluation"]["success_rate"] == 1
    assert are_equal(read_weights("sweep/best"), read_weights("sweep/trials/002"))
    run = store.get_run("sweep")
    assert run.data.metrics["final/success_rate"] == 1
    assert "100.0%" in run.data.tags["mlflow.note.content"]


def test_version_1_sweep_extends_and_asha_stops_a_trial_without_successes(store, capsys):
    copy_version_1_sweep()
    result = wayout.resume("sweep", ["sweep.trials=4"])
    with open("sweep/leaderboard.csv") as file:
        columns = ("task.arguments.behavior", "mean_steps", "success_rate", "status")
        rows = [tuple(row[name] for name in columns) for row in csv.DictReader(file)]
    assert rows == [
        ("fast", "5.0", "1.0", "finished"),
        ("slow", "8.0", "1.0", "stopped_early"),
        ("lucky", "2.0", rows[2][2], "finished"),
        ("idle", "", "0.0", "stopped_early"),
    ]
    assert 0 < float(rows[2][2]) < 0.5
    assert result["best"]["evaluation"]["mean_steps"] == 5
    assert "stopped early, no mean_steps, success 0.0%" in capsys.readouterr().err


def test_optuna_converges_across_resume(store):
    spec = make_guess_sweep(
        {REWARD_SCALE_KEY: {"uniform": [1, 2]}}, 200, search="optuna", trials=10
    )
    spec["sweep"]["concurrency"] = 1  # makes the order of results deterministic
    wayout.sweep(spec, out="sweep")
    reward_scales = [
        trial["params"][REWARD_SCALE_KEY]
        for trial in sort_trials_by_number(wayout.resume("sweep", ["sweep.trials=18"]))
    ]
    assert len(set(reward_scales)) == 18
    assert sum(reward_scale > 1.6 for reward_scale in reward_scales[10:]) >= 6


def test_pbt_clones_high_ranked_trials(store, tmp_path):
    spec = make_guess_sweep(
        {"algorithm.lr": {"grid": [1e-9, 0.01, 0.02, 1e-8]}}, 2000, scheduler="pbt"
    )
    (pid_directory := tmp_path / "processes").mkdir()
    changes = {"algorithm.hidden": [64], "task.arguments.pid_directory": str(pid_directory)}
    result = wayout.sweep(spec, changes, out="sweep")
    assert [trial["status"] for trial in result["trials"]] == ["finished"] * 4
    assert [trial["score"] for trial in result["trials"]] == [5] * 4
    learning_rates = [
        group_by_metric(read_metrics_rows(Path(trial["run_dir"])))["setting/algorithm.lr"][1]
        for trial in result["trials"]
    ]
    assert any(len(set(history)) > 1 for history in learning_rates)
    # Trials pause many times, and their actors are reused.
    assert len(list(pid_directory.iterdir())) <= 8


def test_time_limit_stops_trial_and_larger_limit_resumes_it(store, monkeypatch):
    # The fake clock advances by 1 s per report, independent of the load.
    trial_directory = Path("sweep/trials/001")
    clock = SimpleNamespace(monotonic=lambda: len(read_metrics_rows(trial_directory)))
    monkeypatch.setattr("wayout.platform.tuning.tuner.time", clock)
    spec = make_guess_sweep({REWARD_SCALE_KEY: {"grid": [1]}}, 10**6, seconds=14)
    (first,) = wayout.sweep(spec, out="sweep")["trials"]
    assert first["status"] == "out_of_time"
    assert 13 * 50 <= first["env_steps"] <= 15 * 50
    assert read_checkpoint(trial_directory)["algorithm"]["env_steps"] >= first["env_steps"]
    (child,) = store.get_child_runs(store.get_run("sweep").info.run_id)
    assert child.data.tags["wayout.stopped_early"] == "by the time limit"
    with pytest.raises(wayout.InputError, match="nothing to run"):
        wayout.resume("sweep", ["sweep.seconds=5"])
    (second,) = wayout.resume("sweep", ["sweep.seconds=28"])["trials"]
    assert 27 * 50 <= second["env_steps"] <= 30 * 50


def test_sweep_fails_if_all_trials_fail(store):
    spec = make_guess_sweep({"task.arguments.fault": {"grid": ["nan", "raise"]}}, concurrency=1)
    with pytest.raises(RunError, match="all 2 trials failed"):
        wayout.sweep(spec, out="sweep")
    assert store.get_run("sweep").info.status == "FAILED"


def test_documented_tuner_example_logs_to_mlflow(store):
    manual = (PROJECT_ROOT / "docs/sweeps.md").read_text()
    (example,) = [
        code for code in re.findall(r"```python\n(.*?)```", manual, re.S) if "Tuner" in code
    ]
    namespace = {}
    exec(example, namespace)
    assert namespace["results"].num_errors == 0
    (parent,) = store.find_runs_by_tag("mlflow.runName", "my-tuner")
    children = store.get_child_runs(parent.info.run_id)
    assert [run.info.status for run in (parent, *children)] == ["FINISHED"] * 3
    assert store.get_metric_steps(children[0].info.run_id, "train/mean_return")[-1] >= 3000


def test_sweep_recovers_from_killed_trial_and_interrupted_or_killed_driver(store):
    def wait_for_progress(trial):
        wait_until(lambda: len(read_metrics_rows(Path(f"sweep/trials/00{trial}"))) > 8)

    def signal_and_get_statuses(command, send_signal, signal_number):
        descendants = command.children(recursive=True)
        send_signal(command.pid, signal_number)
        status = command.wait(60)
        wait_until(lambda: not get_live_processes(descendants), 30)
        parent = store.get_run("sweep").info
        return [
            status,
            parent.status,
            *(run.info.status for run in store.get_child_runs(parent.run_id)),
        ]

    # Without `fault`, `fault_step` has no effect, so each trial must match an uninterrupted run.
    space = {"task.arguments.fault_step": {"grid": [0, 1, 2]}}
    Path("sweep.yaml").write_text(
        dump_yaml(make_guess_sweep(space, 2000, step_delay=0.002, concurrency=1))
    )
    with start_background_process(WAYOUT, "sweep", "sweep.yaml", "--out", "sweep") as command:
        wait_for_progress(1)
        wait_until(lambda: find_children_by_title(command, "Trainable.train"))[0].kill()
        wait_for_progress(2)
        interrupted_statuses = signal_and_get_statuses(command, os.killpg, signal.SIGINT)
    assert interrupted_statuses == [130, "KILLED", "FINISHED", "KILLED"]
    run_id = store.get_run("sweep").info.run_id
    finished_metrics = Path("sweep/trials/001/metrics.jsonl").read_bytes()
    with start_background_process(WAYOUT, "resume", "sweep", fork=True) as command:
        wait_for_progress(3)
        killed_statuses = signal_and_get_statuses(command, os.kill, signal.SIGKILL)
    assert killed_statuses == [-9, "KILLED", "FINISHED", "FINISHED", "KILLED"]
    shutil.move("sweep", "moved")

    assert wayout.resume("moved")["mlflow_run_id"] == run_id
    assert Path("moved/trials/001/metrics.jsonl").read_bytes() == finished_metrics
    children = store.get_child_runs(run_id)
    assert [child.info.status for child in children] == ["FINISHED"] * 3
    assert all(store.has_unique_steps(child.info.run_id, 2000) for child in children)
    wayout.train(make_guess_spec(2000), out="uninterrupted")
    assert all(
        are_equal(read_weights(f"moved/trials/00{number}"), read_weights("uninterrupted"))
        for number in (1, 2, 3)
    )
