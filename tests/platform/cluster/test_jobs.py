import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image
from support import (
    WAYOUT,
    kill_process_tree,
    run_wayout,
    run_wayout_json,
    start_background_process,
    wait_until,
)
from toy_envs import make_guess_spec

import wayout
from wayout.common.files import dump_yaml
from wayout.platform.storage.metrics_log import read_metrics_rows

pytestmark = pytest.mark.cluster

RAY = str(Path(sys.executable).with_name("ray"))


def make_submit_arguments(cluster, *command):
    return "submit", "--address", cluster.address, "--", *command


def write_guess_sweep(steps, trials=2, **arguments):
    space = {"algorithm.lr": {"grid": [0.01 / (1 + number) for number in range(trials)]}}
    Path("sweep.yaml").write_text(
        dump_yaml(make_guess_spec(steps, **arguments) | {"sweep": {"space": space}})
    )
    return "sweep.yaml"


@pytest.fixture
def bucket(cluster):
    import boto3

    client = boto3.client("s3")
    client.create_bucket(Bucket="results")
    return client


def test_sweep_on_ros_map_uses_both_nodes_and_stores_loadable_policy(cluster, bucket):
    Path("maps").mkdir()
    Image.new("L", (8, 6), 254).save("maps/room.pgm")
    Path("maps/room.yaml").write_text(
        "image: room.pgm\nresolution: 0.5\norigin: [0, 0, 0]\nnegate: 0\n"
        "occupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    Path("sweep.yaml").write_text(
        "base: maze\nstorage: s3://results/sweeps\n"
        "task: {map: maps/room.yaml, exits: [[0.2, 0.2]]}\n"
        "stop: {steps: 1228800, quality: null}\n"
        "sweep: {space: {algorithm.lr: {loguniform: [1e-3, 3e-3]}}, trials: 6}"
    )
    result = run_wayout_json(*make_submit_arguments(cluster, "sweep", "sweep.yaml"))

    assert [trial["status"] for trial in result["trials"]] == ["finished"] * 6
    assert len({trial["node"] for trial in result["trials"]}) == 2
    children = cluster.store.get_child_runs(result["mlflow_run_id"])
    assert [child.info.status for child in children] == ["FINISHED"] * 6
    assert "policy/policy.safetensors" in cluster.store.list_artifacts(children[0].info.run_id)
    for source in (f"runs:/{result['mlflow_run_id']}", result["run_dir"]):
        assert wayout.load_policy(source).observation_space.n == 48
        assert run_wayout_json("evaluate", source) == result["best"]["evaluation"]
    keys = [item["Key"] for item in bucket.list_objects_v2(Bucket="results")["Contents"]]
    assert not [key for key in keys if ".tune" in key or "checkpoints" in key]

    extended = run_wayout_json(*make_submit_arguments(cluster, "resume", result["run_dir"]))
    assert extended["trials"] == result["trials"]
    assert len(cluster.store.get_child_runs(result["mlflow_run_id"])) == 6


def test_runners_use_both_nodes_with_user_env(cluster):
    (pid_directory := cluster.shared / "pid_directory").mkdir()
    Path("spec.yaml").write_text(dump_yaml(make_guess_spec(pid_directory=str(pid_directory))))
    command = ("train", "spec.yaml", "resources.runners=2", "--out", cluster.shared / "spread")
    result = run_wayout_json(*make_submit_arguments(cluster, *command))
    assert result["evaluation"]["mean_return"] == 5
    assert {path.name.split("-")[1] for path in pid_directory.iterdir()} >= {"head", "worker"}
    tags = cluster.store.client.get_run(result["mlflow_run_id"]).data.tags
    assert tags["wayout.command"].startswith("wayout submit")


def test_map_directory_is_uploaded_and_its_test_split_is_stored(cluster, bucket):
    Path("floors/upper").mkdir(parents=True)
    for number in range(3):
        Path(f"floors/upper/{number}.txt").write_text("..#..\n.....\n" * (2 + number))
    command = ["train", "any-building", "--map", "floors", "--out", "s3://results/floors"]
    command += ["stop.steps=2048", "resources.runners=2", "evaluation.final_episodes=20"]
    result = run_wayout_json(*make_submit_arguments(cluster, *command))
    assert result["evaluation"]["success_rate"] == 1
    assert run_wayout_json("evaluate", result["run_dir"]) == result["evaluation"]
    assert run_wayout_json("evaluate", f"runs:/{result['mlflow_run_id']}") == result["evaluation"]


def test_submit_returns_job_exit_status(cluster):
    Path("spec.yaml").write_text(dump_yaml(make_guess_spec(fault="raise", fault_step=300)))
    result = run_wayout(
        *make_submit_arguments(cluster, "train", "spec.yaml", "--out", cluster.shared / "bad")
    )
    assert result.returncode == 1
    assert "the simulator broke" in result.stdout


def test_stopped_job_resumes_in_new_job_with_user_modules_and_initial_weights(cluster):
    overrides = [
        "task.wrappers=sample_wrappers:ScaleReward",
        "algorithm.encoder=user_encoders:Linear",
    ]
    source = wayout.train(make_guess_spec(), overrides, seed=1, out="source")
    out = cluster.shared / "stopped"
    sweep = write_guess_sweep(3000, step_delay=0.005)
    command = ["sweep", sweep, *overrides, "--init-from", "source", "--out", out]
    submitted = run_wayout("submit", "--address", cluster.address, "--no-wait", "--", *command)
    assert submitted.returncode == 0, submitted.stderr
    wait_until(lambda: len(read_metrics_rows(out / "trials/001")) > 4)
    stop_command = [RAY, "job", "stop", "--address", cluster.address, submitted.stdout.strip()]
    subprocess.run(stop_command, check=True, capture_output=True)
    parent = cluster.store.get_run(out).info
    assert parent.status == "KILLED"

    allow_options = ["--allow-import", "sample_wrappers", "--allow-import", "user_encoders"]
    result = run_wayout_json(*make_submit_arguments(cluster, "resume", out, *allow_options))
    assert result["mlflow_run_id"] == parent.run_id
    assert [trial["env_steps"] for trial in result["trials"]] == [3000, 3000]
    # The wrapper doubles the maximum return of 5, which the initial weights reach at step 0.
    assert source["evaluation"]["mean_return"] == result["best"]["evaluation"]["mean_return"] == 10
    row = read_metrics_rows(out / "trials/001")[0]
    assert (row["step"], row["metrics"]["eval/mean_return"]) == (0, 10)


def test_wrong_token_is_reported_immediately(cluster):
    start_time = time.monotonic()
    result = run_wayout(
        *make_submit_arguments(cluster, "train", "maze", "--out", cluster.shared / "token"),
        env=os.environ | {"RAY_AUTH_TOKEN": "not-the-token"},
    )
    assert (result.returncode, time.monotonic() - start_time < 30) == (2, True)
    assert "token is missing or wrong" in result.stderr
    assert "not-the-token" not in result.stderr


def test_unshared_output_directory_is_rejected(cluster):
    if not cluster.is_isolated:
        pytest.skip("without mount namespaces, the nodes share every directory")
    result = run_wayout(
        *make_submit_arguments(cluster, "train", "maze", "--out", cluster.private / "run")
    )
    assert result.returncode == 2
    assert "is not shared" in result.stderr
    assert "s3://BUCKET/PREFIX" in result.stderr


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("resources.runners=3", "needs 3 CPUs, and there are 2"),
        ("resources.gpus=1", "no GPU"),
        ("tracking.experiment=unproxied", "--artifacts-destination"),
    ],
)
def test_preflight_rejects_unsupported_job(cluster, override, expected_message):
    if "unproxied" in override:
        cluster.store.client.create_experiment("unproxied", str(cluster.root / "on-the-server"))
    out = cluster.shared / "refused"
    result = run_wayout(*make_submit_arguments(cluster, "train", "maze", override, "--out", out))
    assert result.returncode == 2
    assert expected_message in result.stderr
    assert not out.exists()


def test_sweep_finishes_after_worker_node_is_killed(cluster):
    out = cluster.shared / "survivor"
    command = make_submit_arguments(
        cluster, "sweep", write_guess_sweep(3000, step_delay=0.005), "--out", out
    )
    with start_background_process(WAYOUT, *command) as submit_process:
        wait_until(
            lambda: all(len(read_metrics_rows(out / f"trials/00{number}")) > 8 for number in (1, 2))
        )
        kill_process_tree(cluster.worker)
        assert submit_process.wait(240) == 0
    cluster.add_worker()
    result = json.loads((out / "run.json").read_text())["result"]
    assert [trial["status"] for trial in result["trials"]] == ["finished"] * 2
    assert len({trial["node"] for trial in result["trials"]}) == 1
    for child in cluster.store.get_child_runs(result["mlflow_run_id"]):
        assert child.info.status == "FINISHED"
        assert cluster.store.has_unique_steps(child.info.run_id, 3000)


def test_no_credential_was_logged_or_stored(cluster):
    files = [path for path in cluster.root.rglob("*") if path.is_file()]
    assert any(path.name.startswith("job-driver") for path in files)
    leaks = [
        path
        for path in files
        if any(secret.encode() in path.read_bytes() for secret in cluster.secrets)
    ]
    assert not leaks
