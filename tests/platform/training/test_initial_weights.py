"""Fine-tuning with `init_from`."""

import shutil
from pathlib import Path

import pytest
from lamp_training import make_spec, open_algorithm
from support import PROJECT_ROOT, are_equal, read_weights
from toy_envs import make_guess_spec

import wayout
from wayout.algos.core.algorithm import BuildOptions
from wayout.common.serialization import write_arrays
from wayout.platform.cluster.job_package import build_job_package
from wayout.platform.config.loader import load_spec, parse_overrides, store_spec
from wayout.platform.storage.checkpoints import read_checkpoint
from wayout.platform.storage.locations import open_storage
from wayout.platform.storage.metrics_log import read_metrics_rows
from wayout.platform.training.initial_weights import (
    check_initial_weights,
    fetch_initial_weights,
    load_initial_weights,
)
from wayout.platform.training.trainer import Trainer

FIXTURES = PROJECT_ROOT / "tests/fixtures/version-1"


@pytest.fixture(scope="module")
def source_run(tmp_path_factory):
    """The directory of a run whose policy earns the maximum return of 5."""
    directory = tmp_path_factory.mktemp("source")
    train_without_tracking(load_spec(make_guess_spec(400)), directory)
    return directory


def train_without_tracking(spec, directory):
    trainer = Trainer(spec, open_storage(directory))
    while not trainer.get_stop_reason():
        trainer.run_iteration()
    trainer.save()
    trainer.close()
    return read_checkpoint(Path(directory))["algorithm"]


def test_resume_continues_exactly_without_the_source_run(store, source_run):
    shutil.copytree(source_run, "source")
    spec = make_guess_spec(100) | {"seed": 1}
    wayout.train(spec, init_from="source", out="run")
    shutil.rmtree("source")
    first_row = read_metrics_rows(Path("run"))[0]
    assert (first_row["step"], first_row["metrics"]["eval/mean_return"]) == (0, 5)
    assert store.get_run("run").data.params["init_from.source"] == str(Path("source").absolute())

    wayout.resume("run", {"stop.steps": 200})
    expected = train_without_tracking(load_spec("run/spec.yaml"), "uninterrupted")
    assert are_equal(read_checkpoint(Path("run"))["algorithm"], expected)


def test_run_that_meets_its_quality_at_step_0_keeps_the_weights_and_can_be_extended(
    store, source_run
):
    overrides = {"stop.quality.mean_return": 5, "seed": 1}
    result = wayout.train(make_guess_spec(), overrides, init_from=source_run, out="run")
    assert (result["stopped_by"], result["env_steps"]) == ("quality", 0)
    assert are_equal(read_weights("run"), read_weights(source_run))
    assert wayout.resume("run", {"stop.steps": 100})["env_steps"] == 100

    # The specs differ only in `seed` and `init_from`, so they would otherwise be pooled.
    shutil.copytree("run/policy", "scratch")
    store_spec(load_spec("run/policy/spec.yaml", {"init_from": None, "seed": 2}), Path("scratch"))
    comparison = wayout.compare(make_guess_spec(), ["run", "scratch"])
    assert [row["seeds"] for row in comparison["agents"]] == [1, 1]


@pytest.mark.parametrize(("image_channels", "expected_version"), [("auto", 1), ("last", 2)])
def test_version_1_source_keeps_its_preprocessing(image_channels, expected_version):
    spec = make_spec("noise_and_vector", image_channels=image_channels)
    options = BuildOptions(seed=1, preprocessing_version=1)
    source = spec.algorithm.build_algorithm(*spec.task.get_env_arguments(), options)
    source_policy = source.export_policy()
    source.stop()
    state = source_policy.get_state()
    assert state.pop("preprocessing_version") == 1
    write_arrays(Path("source/policy.safetensors"), "policy", state)

    spec = load_spec(spec.to_dict(), {"init_from": "source"})
    with fetch_initial_weights(spec), open_algorithm(spec) as algorithm:
        assert load_initial_weights(algorithm, spec) == []
        codec = algorithm.export_policy().observation_codec
    # Version 1 does not scale an image inside a Dict.
    has_same_inputs = codec.fields == source_policy.observation_codec.fields
    assert (codec.version, has_same_inputs) == (expected_version, expected_version == 1)


def test_layers_that_do_not_fit_are_named(source_run, caplog):
    overrides = {"algorithm.hidden": [16, 8], "init_from": source_run}
    spec = load_spec(make_guess_spec(), overrides)
    with fetch_initial_weights(spec):
        check_initial_weights(spec)
    assert caplog.messages[-1].endswith("start untrained: policy.layer1, policy.layer2.")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"algorithm.hidden": [7]}, "no layer of .* has the shape"),
        ({"init_from": FIXTURES / "pendulum"}, "trained with ddpg, and algorithm.name is dqn"),
        ({"init_from": "missing"}, "init_from: .*missing: no such run"),
    ],
)
def test_unusable_source_is_refused_before_the_run_starts(store, source_run, overrides, message):
    with pytest.raises(wayout.InputError, match=message):
        wayout.train(make_guess_spec(), {"init_from": source_run} | overrides, out="run")
    assert not Path("run").exists()


@pytest.mark.parametrize("key", ["init_from", "init_from.source"])
def test_new_source_replaces_the_stored_weights(key):
    spec = load_spec("maze", {"init_from": FIXTURES / "maze"})
    with fetch_initial_weights(spec):
        store_spec(spec, Path("run"))
    init_from = load_spec("run/spec.yaml", parse_overrides([f"{key}=other"])).init_from
    assert (init_from.source, init_from.weights) == (str(Path("other").absolute()), None)


def test_mlflow_uri_is_not_resolved_as_a_path():
    assert load_spec("maze", {"init_from": "runs:/abc"}).init_from.source == "runs:/abc"


def test_job_package_contains_the_weights(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")  # checked, never contacted
    options = dict.fromkeys(["overrides", "map", "exits", "seed"])
    options |= {"spec": "maze", "out": "/shared/run", "init_from": str(FIXTURES / "maze")}
    build_job_package("train", options, Path("job"))
    weights = load_spec("job/spec.yaml").init_from.weights
    assert weights.parent == Path("job").absolute()
    assert weights.read_bytes() == (FIXTURES / "maze/policy/policy.safetensors").read_bytes()


def test_example_fine_tunes_on_the_changed_plan(store, caplog):
    overrides = {"stop.steps": 1024, "evaluation.episodes": 2, "resources.runners": 0}
    train_without_tracking(load_spec("evacuation", overrides | {"seed": 1}), "original")
    spec_path = PROJECT_ROOT / "examples/fine_tuning/renovated.yaml"
    overrides |= {"evaluation.final_episodes": 2, "stop.quality": None}
    result = wayout.train(spec_path, overrides, init_from="original", out="run")
    assert "all layers fit" in caplog.text
    # No update precedes `learning_starts`, so the actor and the critic are still the original's.
    assert result["env_steps"] == 1024
    assert are_equal(read_weights("run"), read_weights("original"))
