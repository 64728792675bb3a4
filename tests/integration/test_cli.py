import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from PIL import Image
from support import PROJECT_ROOT, run_wayout, run_wayout_json

import wayout
from wayout.platform.cli.summaries import print_comparison
from wayout.platform.config.loader import load_spec

HEAVY_MODULES = ("ray", "torch", "mlflow", "numba", "matplotlib")


def get_heavy_imports(code):
    report = f"print([name for name in {HEAVY_MODULES} if name in sys.modules])"
    script = f"import sys\ntry:\n {code}\nfinally:\n {report}"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    return process.stdout.splitlines()[-1], process.returncode


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--help", 0),
        ("train maze algorithm.lr=0", 2),
        ("train maze --exit 0,1", 2),
        ("sweep maze", 2),
    ],
)
def test_help_and_errors_import_no_heavy_module(arguments, status):
    code = f"sys.argv[1:] = {arguments.split()}; import wayout.__main__"
    assert get_heavy_imports(code) == ("[]", status)


def test_error_is_one_line_and_does_not_interpret_markup():
    Path("spec.yaml").write_text("base: maze\n'[bold]x': 1")
    process = run_wayout("train", "spec.yaml", "--json")
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert process.stderr.startswith("error: spec.yaml: unknown key '[bold]x'")


def test_printed_preset_loads_as_the_same_spec():
    assert "evacuation-paper" in run_wayout("presets").stdout
    Path("maze.yaml").write_text(run_wayout("presets", "maze").stdout)
    assert load_spec("maze.yaml") == load_spec("maze")


def test_map_describes_plan_and_overwrites_only_its_own_plots():
    Path("plan.txt").write_text("..#\n.!E")
    for _ in range(2):
        summary = run_wayout_json("map", "plan.txt", "--png", "plan.png")
    assert summary == {"width": 3, "height": 2, "resolution": 1, "free_cells": 4}
    Image.new("L", (1, 1)).save("scan.png")
    assert run_wayout("map", "plan.txt", "--png", "scan.png").returncode == 2
    assert Image.open("scan.png").size == (1, 1)


def test_trained_policy_is_tracked_evaluated_and_loaded(store):
    process = run_wayout("train", "maze", "--out", "run", "--json")
    result = json.loads(process.stdout)
    assert all(line.startswith("maze: ") for line in process.stderr.splitlines())
    assert (result["evaluation"]["mean_return"], result["evaluation"]["mean_steps"]) == (5, 6)

    run = store.get_run("run")
    assert (run.info.run_id, run.info.status) == (result["mlflow_run_id"], "FINISHED")
    assert {"train/q_loss", "train/mean_q", "train/exploration", "eval/spl"} <= {*run.data.metrics}
    assert len(run.data.metrics) < 30
    assert store.get_metric_steps(run.info.run_id, "train/q_loss")[-1] == result["env_steps"]
    assert run.data.params["algorithm.gamma"] == "0.5"
    assert run.data.tags["wayout.command"] == "wayout train maze --out run --json"
    assert {"version.ray", "wayout.plan_sha256"} <= {*run.data.tags}
    plot_names = {
        "losses.png",
        "rewards.png",
        "routes.png",
        "values.png",
        "plan.png",
        "episode.gif",
    }
    expected = {"spec.yaml", "policy/policy.safetensors", *(f"pictures/{p}" for p in plot_names)}
    assert expected <= store.list_artifacts(run.info.run_id)

    assert run_wayout_json("evaluate", f"runs:/{run.info.run_id}") == result["evaluation"]
    assert get_heavy_imports("import wayout; wayout.load_policy('run').act(0)") == ("['torch']", 0)
    policy, env, rewards = wayout.load_policy("run"), gymnasium.make("wayout/Maze-v0"), []
    policy.reset()
    observation = env.reset()[0]
    for _ in range(6):
        observation, reward, *_ = env.step(policy.act(observation))
        rewards.append(reward)
    assert sum(rewards) == 5
    mismatch = run_wayout("evaluate", "run", "--spec", "evacuation", fork=True)
    assert (mismatch.returncode, "its observations are" in mismatch.stderr) == (2, True)


def test_baseline_is_evaluated_on_the_given_spec():
    metrics = run_wayout_json("evaluate", "random", "--spec", "maze", "--episodes", 50)
    assert (metrics["episodes"], metrics["mean_return"] < 0) == (50, True)


def test_kernels_compile_once_in_a_read_only_install(tmp_path):
    # A file at the cache directory's path makes it unwritable even for root.
    shutil.copytree(PROJECT_ROOT / "wayout", "wayout", ignore=shutil.ignore_patterns("__pycache__"))
    Path("wayout/algos/off_policy/__pycache__").touch()
    script = "from wayout.algos.off_policy.sum_tree import *; find_leaf(create_tree(2), 0.5)"
    script += "; print(len(find_leaf.stats.cache_hits))"
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    cache_hit_counts = [
        subprocess.check_output([sys.executable, "-c", script], env=environment) for _ in range(2)
    ]
    assert (cache_hit_counts, Path("cache/numba").is_dir()) == ([b"0\n", b"1\n"], True)


def test_comparison_table_splits_no_number_on_a_narrow_console(store, monkeypatch, capsys):
    result = wayout.compare("maze", ["astar", "random"], {"evaluation.final_episodes": 5})
    monkeypatch.setenv("COLUMNS", "30")
    print_comparison(result)
    row = result["agents"][1]
    assert f"{row['mean_return_low']:.1f}..{row['mean_return_high']:.1f}" in capsys.readouterr().out


def test_run_on_a_user_map_is_evaluated_by_its_mlflow_uri(store):
    from wayout.platform.evaluation.command import evaluate

    Path("plan.txt").write_text("S...E\n")
    result = wayout.train("maze", ["task.map=plan.txt"], out="run")
    assert evaluate(f"runs:/{result['mlflow_run_id']}", None, {}) == result["evaluation"]
