import json
import re
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from support import PROJECT_ROOT, are_equal, read_weights
from toy_envs import make_guess_spec

import wayout
from wayout.envs.core.factory import make_vector_env
from wayout.envs.core.task_info import get_task_info
from wayout.envs.core.wrappers import unwrap_observations
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.command import evaluate
from wayout.platform.inference.onnx_export import export
from wayout.platform.inference.route import RouteQuery, route

GYMNASIUM = "gymnasium.wrappers.vector"
SHORT_RUN = {
    "stop.steps": 512,
    "algorithm.hidden": [8],
    "algorithm.envs_per_runner": 8,
    "algorithm.learning_starts": 128,
    "algorithm.replay_size": 1000,
    "algorithm.batch_size": 16,
    "evaluation.episodes": 8,
    "evaluation.final_episodes": 8,
    "resources.runners": 0,
}


def load_task(preset, *wrappers, **settings):
    names = [w if ":" in str(w) else f"sample_wrappers:{w}" for w in wrappers]
    overrides = {f"task.{key}": value for key, value in settings.items()}
    source = make_guess_spec() if preset == "guess" else preset
    return load_spec(source, overrides | {"task.wrappers": names}).task


def make_envs(preset, *wrappers, **settings):
    return make_vector_env(*load_task(preset, *wrappers, **settings).get_env_arguments(), 3)


def test_wrappers_apply_in_order_with_their_arguments():
    clip = {"name": f"{GYMNASIUM}:ClipReward", "arguments": {"min_reward": -3}}
    scale = {"name": "sample_wrappers:ScaleReward", "arguments": {"scale": 5}}
    for wrappers, expected in (([scale, clip], -3), ([clip, scale], -5)):
        envs = make_envs("maze", *wrappers)
        envs.reset(seed=0)
        assert envs.step(np.zeros(3, int))[1].tolist() == [expected] * 3
    assert load_task("maze", scale, clip).get_user_modules() == {"sample_wrappers"}


@pytest.mark.parametrize(
    ("preset", "wrapper", "cause"),
    [
        ("maze", "Missing", "does not define 'Missing'"),
        ("maze", "gymnasium.wrappers:ClipReward", "not a subclass of gymnasium.vector"),
        ("maze", f"{GYMNASIUM}:NormalizeReward", "statistics would not be stored"),
        ("evacuation", f"{GYMNASIUM}:NormalizeObservation", "statistics would not be stored"),
        ("evacuation", f"{GYMNASIUM}:ClipAction", "changes the actions"),
        ("maze", f"{GYMNASIUM}:DictInfoToList", "info as a dict"),
        ("maze", {"name": "sample_wrappers:ScaleReward", "arguments": {"size": 1}}, "'size'"),
        ("maze", "OmitSpace", "raised IndexError.*observations are Discrete.16."),
        ("evacuation", "OmitSpace", "not in its single_observation_space"),
        ("maze", "SumRewards", "a finite reward for each env"),
        ("maze", "IgnoreResetMask", "reset only the envs in"),
        ("any-building", "CellToRowAndColumn", "not in its single_observation_space"),
    ],
)
def test_invalid_wrapper_is_refused_by_name(preset, wrapper, cause):
    name = wrapper["name"] if isinstance(wrapper, dict) else wrapper
    with pytest.raises(wayout.InputError, match=f"(?s){re.escape(name)}.*{cause}"):
        make_envs(preset, wrapper)


@pytest.mark.parametrize("preset", ["evacuation", "guess"])
def test_masked_reset_keeps_the_other_envs_observations_and_state(preset):
    envs = make_envs(preset, "CountSteps", "AddNoise", f"{GYMNASIUM}:RecordEpisodeStatistics")
    envs.reset(seed=0)
    actions = np.zeros(envs.action_space.shape, envs.action_space.dtype)
    before = envs.step(actions)[0].copy()
    after = envs.reset(seed=[0, 1, 2], options={"reset_mask": np.array([False, True, False])})[0]
    np.testing.assert_array_equal(after[[0, 2]], before[[0, 2]])
    assert envs.step(actions)[1].tolist() == [2, 1, 2]


def test_episode_that_the_task_ended_is_truncated():
    envs = make_envs("maze", "HideEpisodeEnds", max_steps=1)
    envs.reset(seed=0)
    assert envs.step(np.zeros(3, int))[3].all()


def test_baselines_get_the_task_observation_and_the_wrapped_reward():
    envs, plain = make_envs("evacuation", "ScaleReward", "HalveInPlace"), make_envs("evacuation")
    assert get_task_info(envs).observation_wrappers == ("sample_wrappers:HalveInPlace",)
    results = []
    for each in (unwrap_observations(envs), envs, plain):
        each.reset(seed=0)
        results.append(each.step(np.zeros((3, 2), np.float32))[:2])
    unwrapped, wrapped, (observations, rewards) = results
    np.testing.assert_equal(unwrapped, (observations, 2 * rewards))
    np.testing.assert_equal(wrapped, (observations / 2, 2 * rewards))


@pytest.mark.parametrize("preset", ["any-building", "evacuation-spreading", "source"])
def test_algorithm_that_parses_the_observation_refuses_an_observation_wrapper(preset, tmp_path):
    with pytest.raises(wayout.InputError, match="sample_wrappers:HalveInPlace"):
        wayout.train(preset, {"task.wrappers": "sample_wrappers:HalveInPlace"}, out="run")
    assert not (tmp_path / "run").exists()


def test_info_metric_is_the_last_value_that_the_episode_reported():
    envs = make_envs("maze", "CountSteps", info_metrics=["count", "travelled"])
    envs.reset(seed=0)
    envs.step(np.zeros(3, int))
    envs.reset(options={"reset_mask": np.array([True, False, False])})
    metrics = envs.step(np.zeros(3, int))[4]["info_metrics"]
    np.testing.assert_equal(metrics, {"info/count": [1, np.nan, 2], "info/travelled": [0, 0, 0]})
    with pytest.raises(wayout.InputError, match="did you mean 'travelled'"):
        make_envs("maze", info_metrics="traveled")


def test_signature_names_only_the_wrappers_between_sensors_and_network():
    task = load_task("maze", "ScaleReward", "CellToRowAndColumn")
    envs = make_vector_env(*task.get_env_arguments(), 1)
    signature = task.get_signature(envs.single_observation_space, envs.single_action_space)
    assert signature["observation_wrappers"] == ["sample_wrappers:CellToRowAndColumn"]
    assert signature["width"] == 4 and signature["observation"].startswith("Box(0.0, 3.0, (2,)")
    assert task.get_example_observations(envs.single_observation_space).shape == (1, 2)
    space = make_envs("evacuation").single_observation_space
    assert load_task("evacuation", "ScaleReward").get_nan_rule(space)[0] is not None
    assert load_task("evacuation", "HalveInPlace").get_nan_rule(space)[0] is None


def test_wrapped_user_env_resumes_to_the_same_weights(store):
    overrides = {"task.wrappers": ["sample_wrappers:CountSteps"], "task.info_metrics": "count"}
    overrides |= {"algorithm.rollout_steps": 23}  # so that the checkpoint is in mid-episode
    wayout.train(make_guess_spec(200), overrides, out="whole", progress=False)
    wayout.train(make_guess_spec(100), overrides, out="resumed", progress=False)
    with pytest.raises(wayout.InputError, match="--allow-import sample_wrappers"):
        wayout.resume("resumed", {"stop.steps": 200})
    result = wayout.resume("resumed", {"stop.steps": 200}, allow_imports=["sample_wrappers"])
    assert result["evaluation"]["mean_return"] == 15 and result["evaluation"]["info/count"] == 5
    assert are_equal(read_weights("whole"), read_weights("resumed"))


def test_example_trains_compares_routes_and_exports(store, monkeypatch, tmp_path):
    example = PROJECT_ROOT / "examples/wrappers"
    monkeypatch.syspath_prepend(example)
    monkeypatch.delitem(sys.modules, "robot_wrappers", raising=False)
    monkeypatch.setenv("WAYOUT_ALLOW_IMPORTS", "robot_wrappers")
    (tmp_path / "room.txt").write_text("......\n" * 5 + ".....E\n")
    overrides = SHORT_RUN | {"task.max_steps": 20}
    wayout.train(example / "spec.yaml", overrides, map="room.txt", out="run", progress=False)
    rows = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert {"train/info/close_steps", "eval/info/close_steps"} <= {
        key for row in rows for key in row["metrics"]
    }
    assert {"routes.png", "values.png"} <= {path.name for path in tmp_path.glob("run/*/*.png")}

    # The baseline's path is the same with and without wrappers, so only the penalty differs.
    wrapped = evaluate("replan", "run/spec.yaml", {})
    plain = evaluate("replan", "run/spec.yaml", {"task.wrappers": [], "task.info_metrics": []})
    assert wrapped["info/close_steps"] > 0 and wrapped["spl"] == plain["spl"] > 0
    assert wrapped["mean_return"] == plain["mean_return"] - 2 * wrapped["info/close_steps"]
    wayout.compare("run/spec.yaml", ["run", "replan"], out="comparison")
    with pytest.raises(wayout.InputError, match=r"trained on .* robot_wrappers:AppendLastAction;"):
        evaluate("run", "evacuation", {})
    assert "success" in route(
        RouteQuery(agent="run", map="room.txt", start="0,0", goal="5,5"), None
    )

    export("run", "policy.onnx")
    metadata = {entry.key: entry.value for entry in onnx.load("policy.onnx").metadata_props}
    assert json.loads(metadata["observation_wrappers"]) == ["robot_wrappers:AppendLastAction"]
    assert len(json.loads(metadata["ray_angles"])) == 7
    observations = np.random.default_rng(0).random((5, 23), np.float32)
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(
        None, {"observation": observations}
    )
    expected = list(map(wayout.load_policy("run").act, observations))
    np.testing.assert_allclose(actions, expected, atol=1e-5)
