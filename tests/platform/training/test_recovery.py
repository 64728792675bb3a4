"""A resume never destroys a good result, whatever happened to the run directory."""

import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from support import PROJECT_ROOT, TrackingStore
from toy_envs import make_guess_spec

import wayout
from wayout.common.serialization import read_arrays, write_arrays
from wayout.platform.storage.integrity import list_files
from wayout.platform.storage.metrics_log import MetricsLog, read_metrics_rows
from wayout.platform.training.trainer import Trainer

POLICY = "policy/policy.safetensors"
RUN = Path("runs/my run")


@pytest.fixture(scope="module")
def original_project(tmp_path_factory):
    """A working directory with a finished run and its SQLite store."""
    directory = tmp_path_factory.mktemp("original")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        wayout.train(make_guess_spec(200), out=RUN)
    files = read_files(directory)
    yield directory
    assert read_files(directory) == files, "a copy of the working directory wrote to the original"


@pytest.fixture
def project(original_project, tmp_path, monkeypatch):
    """Changes to a copy of `original_project`, and returns the client of the copied store."""
    monkeypatch.chdir(shutil.copytree(original_project, tmp_path / "my project"))
    return TrackingStore(f"sqlite:///{Path.cwd()}/runs/mlflow.db")


def read_files(directory):
    return {name: Path(directory, name).read_bytes() for name in list_files(Path(directory), ["."])}


def read_metadata(directory=RUN):
    return json.loads(Path(directory, "run.json").read_text())


def get_artifact_directory(directory=RUN):
    run_id = read_metadata(directory)["result"]["mlflow_run_id"]
    return Path("runs/mlflow-artifacts", run_id, "artifacts")


def convert_to_version_1_metadata(store, **changes):
    store.client.delete_tag(store.get_run(RUN).info.run_id, "wayout.revision")
    new_keys = ("location", "directory_inode", "revision", "checksums")
    metadata = {key: value for key, value in read_metadata().items() if key not in new_keys}
    (RUN / "run.json").write_text(json.dumps(metadata | changes))
    (RUN / ".checkpointed").unlink()


def flip_last_bit(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize("is_version_1", [False, True])
def test_damaged_and_missing_artifacts_are_restored(project, is_version_1):
    expected = read_files(get_artifact_directory())
    if is_version_1:
        convert_to_version_1_metadata(project)
    plot_name = next(name for name in expected if name.endswith(".png"))
    for name in ("spec.yaml", "evaluation.json", plot_name):
        os.truncate(RUN / name, len(expected[name]) // 2)
    flip_last_bit(RUN / POLICY)
    (RUN / "policy/MLmodel").unlink()
    wayout.resume(RUN)
    assert read_files(get_artifact_directory()) == expected
    assert read_files(RUN).items() >= expected.items()


@pytest.mark.parametrize("is_version_1", [False, True])
def test_edited_artifact_is_refused_until_moved_away(project, is_version_1):
    expected = read_files(get_artifact_directory())
    if is_version_1:
        convert_to_version_1_metadata(project)
    (RUN / "evaluation.json").write_text("{}")
    with pytest.raises(wayout.InputError, match=r"evaluation\.json: was changed.*Move it out"):
        wayout.resume(RUN)
    assert read_files(get_artifact_directory()) == expected
    (RUN / "evaluation.json").unlink()
    wayout.resume(RUN)
    assert (RUN / "evaluation.json").read_bytes() == expected["evaluation.json"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("deleted checkpoints", "every checkpoint is missing.*wayout train '.*/my run/spec.yaml'"),
        ("damaged checkpoints", "every checkpoint is cut off, damaged"),
        ("no intact policy", "policy.safetensors: is missing, and no intact copy"),
        ("unreported metric", "reports no success_rate"),
    ],
)
def test_refused_extension_changes_nothing(project, fault, message):
    changes = {"stop.steps": 400}
    if fault == "deleted checkpoints":
        shutil.rmtree(RUN / "checkpoints")
    elif fault == "damaged checkpoints":
        for path in (RUN / "checkpoints").iterdir():
            flip_last_bit(path)
    elif fault == "no intact policy":
        (RUN / POLICY).unlink()
        os.truncate(get_artifact_directory() / POLICY, 100)
    else:
        changes["stop.quality.success_rate"] = 0.9
    expected = read_files(RUN)
    with pytest.raises(wayout.InputError, match=message):
        wayout.resume(RUN, changes)
    assert read_files(RUN) == expected
    assert project.get_run(RUN).info.status == "FINISHED"


def fail_after_iterations(patch, iteration_count, error):
    run_iteration, results = Trainer.run_iteration, []

    def run_iteration_or_fail(trainer):
        if len(results) == iteration_count:
            raise error
        results.append(run_iteration(trainer))
        return results[-1]

    patch.setattr(Trainer, "run_iteration", run_iteration_or_fail)


@pytest.mark.parametrize(
    ("error", "status"), [(OSError, "FAILED"), (KeyboardInterrupt, "KILLED")], ids=str
)
def test_extension_keeps_the_result_until_it_has_a_new_one(project, error, status):
    files, result = read_files(RUN), read_metadata()["result"]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(error):
        fail_after_iterations(patch, 0, error)
        wayout.resume(RUN, {"stop.steps": 400})
    assert read_files(RUN) == files
    assert project.get_run(RUN).info.status == "FINISHED"

    with pytest.MonkeyPatch.context() as patch, pytest.raises(error) as raised:
        fail_after_iterations(patch, 1, error)
        wayout.resume(RUN, {"stop.steps": 400})
    assert (read_metadata()["status"], read_metadata()["result"]) == (status, result)
    assert project.get_run(RUN).info.status == status
    if error is KeyboardInterrupt:
        assert raised.value.__notes__ == [f"Continue with: wayout resume '{RUN.absolute()}'"]
        assert wayout.resume(RUN)["env_steps"] == 400


@pytest.mark.parametrize("version_1_status", [None, "KILLED", "RUNNING"])
def test_unfinished_run_without_its_checkpoints_is_refused(project, version_1_status):
    if version_1_status:
        convert_to_version_1_metadata(project, status=version_1_status, result=None)
    else:
        metadata = read_metadata() | {"status": "RUNNING", "result": None}
        (RUN / "run.json").write_text(json.dumps(metadata))
    shutil.rmtree(RUN / "checkpoints")
    with pytest.raises(wayout.InputError, match="every checkpoint is missing"):
        wayout.resume(RUN)


@pytest.mark.parametrize("original", ["in place", "renamed", "extended and deleted"])
def test_copy_gets_its_own_mlflow_run(project, original):
    run_id, artifacts = wayout.resume(RUN)["mlflow_run_id"], get_artifact_directory()
    shutil.copytree(RUN, "copy")
    if original == "renamed":
        RUN.rename("runs/renamed")
    elif original == "extended and deleted":
        wayout.resume(RUN, {"stop.steps": 250})
        shutil.rmtree(RUN)
    files, steps = read_files(artifacts), project.get_metric_steps(run_id, "train/episodes")

    copy_id = wayout.resume("copy", {"stop.steps": 300})["mlflow_run_id"]
    assert project.get_run("copy").data.tags["wayout.copied_from"] == run_id != copy_id
    assert project.has_unique_steps(copy_id, 300)
    assert (read_files(artifacts), project.get_metric_steps(run_id, "train/episodes")) == (
        files,
        steps,
    )
    if original == "renamed":
        assert wayout.resume("runs/renamed")["mlflow_run_id"] == run_id


def test_sweep_is_restored_and_its_copy_gets_its_own_mlflow_runs(project):
    shutil.copytree(PROJECT_ROOT / "tests/fixtures/version-1/sweep", "sweep")
    result = wayout.resume("sweep")
    artifacts = read_files("runs/mlflow-artifacts")
    shutil.copytree("sweep", "copy")
    os.truncate(f"copy/trials/001/{POLICY}", 100)
    shutil.rmtree("copy/best")

    copy_result = wayout.resume("copy")
    for name in ("best", "trials"):
        assert read_files(f"copy/{name}") == read_files(f"sweep/{name}")
    run_ids = {run["mlflow_run_id"] for r in (result, copy_result) for run in (r, *r["trials"])}
    assert len(run_ids - {None}) == 6
    assert read_files("runs/mlflow-artifacts").items() >= artifacts.items()
    Path("copy/trials.json").unlink()
    with pytest.raises(wayout.InputError, match=r"trials\.json: is missing"):
        wayout.resume("copy")


def test_renamed_working_directory_keeps_its_store(project, tmp_path, monkeypatch):
    run_id = wayout.resume(RUN, {"tracking.uri": "sqlite:///runs/mlflow.db"})["mlflow_run_id"]
    old_directory = Path.cwd()
    monkeypatch.chdir(old_directory.rename(tmp_path / (new_name := "renamed #2 %41")))
    assert wayout.load_policy(f"runs:/{run_id}").act([1]) == 1
    new_id = wayout.train(make_guess_spec(100))["mlflow_run_id"]
    assert Path("runs/mlflow-artifacts", new_id, "artifacts", POLICY).is_file()

    monkeypatch.chdir(tmp_path)
    assert wayout.resume(new_name / RUN, {"stop.steps": 250})["mlflow_run_id"] == run_id
    assert os.listdir(tmp_path) == [new_name]


def test_directory_of_a_killed_start_is_reused(store):
    Path("out/maps").mkdir(parents=True)
    for name in ("spec.yaml", "maps/stale.npz", "run.json.partial"):
        Path("out", name).write_text("left behind")
    with pytest.raises(wayout.InputError, match="is not empty"):  # these could be the user's
        wayout.train(make_guess_spec(100), out="out")
    Path("out/.lock").touch()
    with pytest.raises(wayout.InputError, match="run that command again"):
        wayout.resume("out")
    assert wayout.train(make_guess_spec(100), out="out")["env_steps"] == 100
    assert not Path("out/maps").exists()


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_array_file_mode_follows_umask(umask):
    previous_umask = os.umask(umask)
    try:
        write_arrays(
            path := Path("a.safetensors"), "policy", {"a": np.float32([[]]), "b": np.array(1)}
        )
    finally:
        os.umask(previous_umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o666 & ~umask
    assert read_arrays(path, "policy")["b"] == 1


def test_metrics_log_is_valid_json_and_skips_damaged_lines(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('7\n{"step": 1}\n')
    MetricsLog(tmp_path).append(2, {"nan": np.nan, "inf": -np.inf, "finite": 1.0})
    assert [row["metrics"] for row in read_metrics_rows(tmp_path)] == [{"finite": 1.0}]
