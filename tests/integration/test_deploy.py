import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from support import (
    PROJECT_ROOT,
    WAYOUT,
    find_free_port,
    is_url_reachable,
    start_background_process,
    wait_until,
)

import wayout
from wayout.platform.config.loader import load_spec, store_spec
from wayout.platform.inference.onnx_export import export
from wayout.platform.storage.policies import write_policy
from wayout.platform.training.trainer import build_algorithm

VERSION_1 = PROJECT_ROOT / "tests/fixtures/version-1"


def export_session(run):
    export(str(run), "policy.onnx")
    return onnxruntime.InferenceSession("policy.onnx")


def test_tutorial_commands_and_code_run(store):
    tutorial = (PROJECT_ROOT / "docs/tutorial.md").read_text()
    shutil.copytree(PROJECT_ROOT / "examples", "examples")
    commands = "".join(re.findall(r"```sh\n(.*?)```", tutorial, re.S))
    # The test checks that the commands run, so it shortens the training.
    limits = "stop.steps=10240 resources.runners=0"
    limits += " evaluation.episodes=8 evaluation.final_episodes=8"
    commands = commands.replace("--out runs/office", f"--out runs/office {limits}")
    path = {"PATH": f"{Path(WAYOUT).parent}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run(["sh", "-ec", commands], env=os.environ | path, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", tutorial, re.S)[1], namespace)
    assert (len(namespace["angles"]), namespace["reach"]) == (12, 8)

    policy = wayout.load_policy("runs/office")
    observations = np.random.default_rng(0).random((1000, 36), np.float32)
    (actions,) = namespace["session"].run(None, {"observation": observations})
    np.testing.assert_allclose(
        actions, [policy.act(observation) for observation in observations], atol=1e-4
    )


def test_exported_policy_follows_rep_117():
    spec = load_spec("evacuation", {"resources.runners": 0, "algorithm.replay_size": 10_000})
    algorithm = build_algorithm(spec)
    policy = algorithm.export_policy()
    algorithm.stop()
    store_spec(spec, Path("policy"))
    write_policy(Path("policy"), policy, {})
    session, scan = export_session("policy"), np.random.default_rng(0).random(21)
    # Each ray has a wall, a danger and an exit distance. Each row has one value replaced.
    is_replaced = np.eye(21, dtype=bool)
    for value, expected_value in [(np.inf, 1), (-np.inf, 0), (np.nan, np.tile([0, 0, 1], 7))]:
        ranges, finite = (
            np.where(is_replaced, replacement, scan).astype("f4")
            for replacement in (value, expected_value)
        )
        (actions,) = session.run(None, {"observation": ranges})
        np.testing.assert_allclose(
            actions, [policy.act(observation) for observation in finite], atol=1e-5
        )
        if np.isinf(value):
            np.testing.assert_allclose(
                actions, [policy.act(observation) for observation in ranges], atol=1e-5
            )
    with pytest.raises(ValueError, match=r"observation\[4\] is NaN"):
        policy.act(ranges[4])


def test_exported_action_is_finite_for_any_input():
    session = export_session(VERSION_1 / "pendulum")
    values = [np.nan, -np.inf, np.inf, -3e38, 3e38]
    observations = np.array(list(itertools.product(values, repeat=3)), np.float32)
    (actions,) = session.run(None, {"observation": observations})
    assert (np.abs(actions) <= 2).all()
    assert "NaN (invalid)" in session.get_modelmeta().custom_metadata_map["non_finite_inputs"]


@pytest.mark.parametrize(
    ("run", "env_id"), [("maze", "wayout/Maze-v0"), ("pendulum", "Pendulum-v1")]
)
def test_exported_actions_match(run, env_id):
    envs = gymnasium.make_vec(env_id, 200)
    observations = np.eye(16, dtype="f4") if run == "maze" else envs.reset(seed=0)[0]
    (actions,) = export_session(VERSION_1 / run).run(None, {"observation": observations})
    policy = wayout.load_policy(VERSION_1 / run)
    np.testing.assert_allclose(
        actions, [policy.act(observation) for observation in observations], atol=1e-5
    )
    with pytest.raises(wayout.InputError, match="exists"):
        export_session(VERSION_1 / run)


@pytest.mark.parametrize("run", ["source", "source-paper"])
def test_ds_mcts_exports_both_networks(run):
    session, searcher = (
        export_session(VERSION_1 / run),
        wayout.load_policy(VERSION_1 / run).searcher,
    )
    env_indices = np.zeros(3, int)
    searcher.memory.observe(np.array([[3.0, 4.0, 2.5]]), env_indices[:1])
    inputs = searcher.memory.compute_features(env_indices, np.array([[0], [3], [-1]]))
    outputs = session.run(None, dict(zip(("sap_input", "rap_input"), inputs, strict=True)))
    np.testing.assert_allclose(outputs, searcher.evaluate_nodes(*inputs)[:2], atol=1e-5)
    assert "load_policy" in session.get_modelmeta().custom_metadata_map["note"]


@pytest.mark.parametrize(
    "run",
    ["maze", "pendulum", "source", "source-paper", "any-building", "evacuation-spreading", "plume"],
)
def test_version_1_runs_still_act_and_resume(run, store):
    expected = json.loads((VERSION_1 / "actions.json").read_text())[run]
    policy = wayout.load_policy(VERSION_1 / run)
    actions = [policy.act(observation) for observation in expected["observations"]]
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-4)
    shutil.copytree(VERSION_1 / run, "run")
    steps = json.loads(Path("run/run.json").read_text())["result"]["env_steps"]
    assert steps < wayout.resume("run", {"stop.steps": steps + 1})["env_steps"] < 1.5 * steps


def test_truncated_policy_file_is_reported():
    shutil.copytree(VERSION_1 / "maze/policy", "policy")
    os.truncate("policy/policy.safetensors", 2000)
    with pytest.raises(wayout.InputError, match="cut off or damaged"):
        wayout.load_policy("policy")


def test_policy_is_servable_mlflow_model(store):
    import mlflow

    result = wayout.train("maze")
    mlflow.set_tracking_uri(store.uri)
    version = mlflow.register_model(f"runs:/{result['mlflow_run_id']}/policy", "served").version
    uri, cells = f"models:/served/{version}", np.eye(16, dtype="f4")[[0, 1, 13]]
    model = mlflow.pyfunc.load_model(uri)
    assert model.metadata.signature.inputs.inputs[0].shape == (-1, 16)
    assert model.predict(cells).tolist() == [3, 1, 3]
    assert wayout.load_policy(uri).act(cells[1]) == 1

    port, bin_directory = find_free_port(), str(Path(sys.executable).parent)
    command = ["mlflow", "models", "serve", "-m", uri, "--env-manager", "local", "--port", port]
    with start_background_process(
        *command, env=os.environ | {"PATH": f"{bin_directory}:{os.environ['PATH']}"}
    ):
        wait_until(lambda: is_url_reachable(f"http://127.0.0.1:{port}/ping"))
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations",
            json.dumps({"inputs": cells.tolist()}).encode(),
            {"Content-Type": "application/json"},
        )
        assert json.load(urllib.request.urlopen(request)) == {"predictions": [3, 1, 3]}
