import os
import shutil
import signal
from pathlib import Path

import pytest
from support import WAYOUT, are_equal, read_weights, start_background_process, wait_until
from toy_envs import make_guess_spec

import wayout
from wayout.common import serialization
from wayout.common.errors import RunError
from wayout.common.files import dump_yaml
from wayout.platform.config.loader import load_spec
from wayout.platform.storage.checkpoints import read_checkpoint, write_checkpoint
from wayout.platform.storage.locations import open_storage
from wayout.platform.storage.metrics_log import read_metrics_rows
from wayout.platform.training.trainer import Trainer


def read_algorithm_state(run):
    return read_checkpoint(Path(run))["algorithm"]


def test_ddpg_learns_to_evacuate(store):
    overrides = {"stop.steps": 61440, "resources.runners": 0, "evaluation.episodes": 100}
    result = wayout.train("evacuation", overrides)
    assert result["evaluation"]["success_rate"] > 0.7
    assert {"train/actor_loss", "train/critic_loss"} <= {
        *store.get_run(result["run_dir"]).data.metrics
    }


@pytest.mark.parametrize(
    ("stop", "reason", "steps"),
    [
        ({"episodes": 20}, "episodes", 100),
        ({"seconds": 1e-9}, "seconds", 25),
        ({"steps": 5000, "quality": {"mean_return": 5}}, "quality", 200),
    ],
)
def test_each_stop_limit_ends_a_run(stop, reason, steps):
    trainer = Trainer(
        load_spec(make_guess_spec() | {"stop": stop}), open_storage("run"), lambda: False
    )
    while not trainer.get_stop_reason():
        trainer.run_iteration()
    assert (trainer.get_stop_reason(), trainer.get_counters()["steps"]) == (reason, steps)


@pytest.mark.parametrize(
    ("fault", "cause"), [("nan", "a reward of nan"), ("raise", "simulator broke")]
)
def test_failed_run_reports_its_cause_and_keeps_its_best_policy(store, fault, cause):
    with pytest.raises(RunError, match=cause):
        wayout.train(make_guess_spec(fault=fault, fault_step=450), out="run")
    run = store.get_run("run")
    assert (run.info.status, cause in run.data.tags["wayout.error"]) == ("FAILED", True)
    assert "policy/policy.safetensors" in store.list_artifacts(run.info.run_id)
    assert wayout.load_policy("run").act([1]) == 1


@pytest.fixture(scope="module")
def uninterrupted_run(shared_store, tmp_path_factory):
    spec = make_guess_spec(2000) | {"tracking": {"uri": shared_store}}
    return wayout.train(spec, out=tmp_path_factory.mktemp("uninterrupted"))["run_dir"]


def run_until_signal(store, arguments, signal_number):
    row_count = len(read_metrics_rows(Path("run")))
    with start_background_process(WAYOUT, *arguments, fork=True) as process:
        wait_until(lambda: len(read_metrics_rows(Path("run"))) > row_count + 5)
        with pytest.raises(wayout.InputError, match="still running"):
            wayout.resume("run")
        os.killpg(process.pid, signal_number)
        status = process.wait(60)
        wait_until(lambda: store.get_run("run").info.status == "KILLED")
    return status


def test_resumed_run_matches_uninterrupted_run(store, uninterrupted_run):
    Path("spec.yaml").write_text(dump_yaml(make_guess_spec(2000, step_delay=0.002)))
    assert run_until_signal(store, ["train", "spec.yaml", "--out", "run"], signal.SIGINT) == 130
    assert run_until_signal(store, ["resume", "run"], signal.SIGTERM) == 130
    assert run_until_signal(store, ["resume", "run"], signal.SIGKILL) == -9
    assert 0 < read_algorithm_state("run")["env_steps"] < 2000
    shutil.move("run", "moved")

    result = wayout.resume("moved")
    assert are_equal(read_algorithm_state("moved"), read_algorithm_state(uninterrupted_run))
    assert are_equal(read_weights("moved"), read_weights(uninterrupted_run))
    assert len(list(Path("moved/checkpoints").iterdir())) == 2
    run = store.get_run("moved").info
    assert (run.run_id, run.status) == (result["mlflow_run_id"], "FINISHED")
    assert store.has_unique_steps(run.run_id, 2000)


def test_finished_run_is_extended_only_by_a_higher_limit(store, uninterrupted_run):
    first_result = wayout.train(make_guess_spec(600), out="run")
    assert (first_result["stopped_by"], first_result["env_steps"]) == ("steps", 600)
    assert wayout.resume("run") == first_result
    with pytest.raises(wayout.InputError, match="600 are done"):
        wayout.resume("run", ["stop.steps=500"])
    with pytest.raises(wayout.InputError, match="can change only"):
        wayout.resume("run", ["algorithm.lr=0.1"])
    assert (
        wayout.resume("run", ["stop.steps=2000"])["mlflow_run_id"] == first_result["mlflow_run_id"]
    )
    assert are_equal(read_algorithm_state("run"), read_algorithm_state(uninterrupted_run))


def test_full_disk_or_truncated_file_falls_back_to_previous_checkpoint(tmp_path, monkeypatch):
    write_checkpoint(tmp_path, {"number": 1}, keep=2)
    write_checkpoint(tmp_path, {"number": 2}, keep=2)

    def raise_disk_full(arrays, path, header):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(serialization, "save_file", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_checkpoint(tmp_path, {"number": 3}, keep=1)
    assert read_checkpoint(tmp_path) == {"number": 2}
    os.truncate(tmp_path / "checkpoints/00000002.safetensors", 20)
    assert read_checkpoint(tmp_path) == {"number": 1}


def test_newer_format_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "FORMAT_VERSION", serialization.FORMAT_VERSION + 1)
        serialization.write_arrays(tmp_path / "policy.safetensors", "policy", {})
    with pytest.raises(wayout.InputError, match="needs a newer Wayout"):
        wayout.load_policy(tmp_path)
