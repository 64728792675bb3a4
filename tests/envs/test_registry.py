"""Checks that every registered task, and every variant of one, must pass."""

import json
import pickle
import sys

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.utils.env_checker import check_env
from support import PROJECT_ROOT

import wayout
from wayout.envs.core.batches import select_observations
from wayout.envs.core.factory import make_vector_env
from wayout.envs.core.task_info import get_task_info
from wayout.envs.maps.floor_plan import VICTIM
from wayout.envs.registry import TASKS, get_settings_class
from wayout.platform.evaluation.command import evaluate
from wayout.platform.inference.onnx_export import export

VARIANTS = [
    *((name, {}) for name in TASKS),
    ("maze", {"view": 5, "sides": (12, 12)}),
    ("evacuation", {"fire": {}}),
    ("fire", {"mission": True}),
]


@pytest.fixture(params=VARIANTS, ids=lambda variant: "-".join([variant[0], *variant[1]]))
def task(request):
    name, settings = request.param
    return get_settings_class(name).model_validate({"name": name} | settings)


def test_variants_cover_every_env_class():
    modules = {get_settings_class(name).get_env_class(s).split(":")[0] for name, s in VARIANTS}
    paths = PROJECT_ROOT.glob("wayout/envs/*/*env.py")
    expected = {f"wayout.envs.{p.parent.name}.{p.stem}" for p in paths if p.parent.name != "core"}
    assert modules == expected


def test_gymnasium_env_checker_passes(task):
    env_id, arguments = task.get_env_arguments()
    check_env(gymnasium.make(env_id, render_mode="rgb_array", **arguments).unwrapped)


def test_vector_env_matches_single_env(task):
    env_id, arguments = task.model_copy(update={"max_steps": 40}).get_env_arguments()
    envs, env = gymnasium.make_vec(env_id, 3, **arguments), gymnasium.make(env_id, **arguments)
    np.testing.assert_equal(select_observations(envs.reset(seed=5)[0], 2), env.reset(seed=7)[0])
    envs.action_space.seed(0)
    has_ended = False
    for _ in range(130):
        actions = envs.action_space.sample()
        batched = select_observations(envs.step(actions)[:4], 2)
        single = (env.reset()[0], 0, False, False) if has_ended else env.step(actions[2])[:4]
        np.testing.assert_equal(batched, single)
        has_ended = single[2] or single[3]


def test_masked_reset_changes_only_the_selected_env(task):
    envs = make_vector_env(*task.get_env_arguments(), 2)
    initial = envs.reset(seed=[3, 4])[0]
    stepped = envs.step(np.zeros(envs.action_space.shape, envs.action_space.dtype))[0]
    reset = envs.reset(seed=[3, 4], options={"reset_mask": np.array([True, False])})[0]
    np.testing.assert_equal(select_observations(reset, 0), select_observations(initial, 0))
    np.testing.assert_equal(select_observations(reset, 1), select_observations(stepped, 1))


def test_settings_describe_the_env(task):
    envs = make_vector_env(*task.get_env_arguments(), 1)
    assert type(envs.settings) is type(task) and envs.settings.variant == task.variant
    assert {*task.hidden_keys, *task.coordinate_keys} <= type(task).model_fields.keys()
    signature = task.get_signature(envs.single_observation_space, envs.single_action_space)
    assert "observation" in json.loads(json.dumps(signature))


def test_task_info_and_state_are_copies(task):
    envs = make_vector_env(*task.get_env_arguments(), 2)
    envs.reset(seed=0)
    task_info, poses = get_task_info(envs), envs.get_poses()
    assert b"VectorEnv" not in pickle.dumps(task_info)
    assert task_info.settings is not envs.settings
    if task_info.plan is not None:
        assert not np.shares_memory(task_info.plan.cells, envs.plan.cells)
    envs.get_state("pose", np.arange(2))[:] = -1
    np.testing.assert_array_equal(envs.get_state("pose", np.array([1])), poses[1:])


def test_task_info_hides_the_source_and_the_victim():
    source = get_task_info(gymnasium.make_vec("wayout/SourceSeeking-v0", source=(3, 3)))
    envs = gymnasium.make_vec("wayout/FireRescue-v0", victim=(1, 0))
    rescue = get_task_info(envs)
    assert source.settings.source is None and rescue.settings.victim is None
    assert VICTIM in envs.plan.cells and VICTIM not in rescue.plan.cells


@pytest.mark.parametrize(
    ("env_id", "idle_action", "limit"),
    [("wayout/Maze-v0", 0, 100), ("wayout/Evacuation-v0", [-1, 0], 200)],
)
def test_step_limit_truncates(env_id, idle_action, limit):
    env = gymnasium.make(env_id)
    env.reset(seed=0)
    ends = [env.step(np.array(idle_action))[2:4] for _ in range(limit)]
    assert ends == [(False, False)] * (limit - 1) + [(False, True)]


@pytest.fixture
def beacon_example(monkeypatch):
    directory = PROJECT_ROOT / "examples/new_task"
    monkeypatch.syspath_prepend(directory)
    __import__("beacon_task")
    yield directory
    del TASKS["beacon"], gymnasium.registry["Beacon-v0"], sys.modules["beacon_task"]


def test_task_from_outside_the_package_trains_evaluates_and_exports(
    beacon_example, store, tmp_path
):
    (tmp_path / "hall.txt").write_text("......\n" * 5)
    wayout.train(beacon_example / "spec.yaml", map="hall.txt", out="run", progress=False)
    assert list(tmp_path.glob("run/*/routes.png"))
    assert evaluate("run", None, {})["success_rate"] == 1
    assert evaluate("random", "run/spec.yaml", {})["success_rate"] < 0.8
    export("run", "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    assert "beacon's offset" in session.get_modelmeta().custom_metadata_map["observation"]
    offsets = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)], np.float32)
    assert session.run(None, {"observation": offsets})[0].tolist() == [0, 1, 2, 3]
