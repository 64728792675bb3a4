"""Training, acting and ONNX export on the spaces of users' envs."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from lamp_envs import NESTED_IGNORED_KEYS, LampEnv
from lamp_training import make_spec, open_algorithm, train_and_store
from support import are_equal

from wayout.algos.core.space_trees import iterate_leaves
from wayout.algos.rllib.env_runner_pool import RunnerError
from wayout.platform.evaluation.command import evaluate
from wayout.platform.inference.onnx_export import export
from wayout.platform.storage.policies import POLICY_FILE, read_policy

CONV = {"conv": [[4, 4, 4]]}


def get_leaf(observation, path):
    return get_leaf(observation[path[0]], path[1:]) if path else observation


@pytest.mark.parametrize(
    ("observation", "action", "settings", "input_names"),
    [
        ("noise_and_vector", "discrete", {"lr": 0.002}, ["camera", "lamps"]),
        ("noise_and_vector", "continuous", CONV, ["camera", "lamps"]),
        ("image_and_noise", "discrete", CONV, ["observation.action", "camera", "depth"]),
        ("channels_first", "discrete", CONV, ["observation"]),
        ("float_grey", "continuous", CONV, ["observation"]),
        (
            "nested",
            "multi_discrete",
            {"ignore_observations": NESTED_IGNORED_KEYS},
            ["sensors.1.lit", "sensors.2"],
        ),
        ("infinite_range", "multi_binary", {"log_observations": 3}, ["observation"]),
        ("unbounded", "discrete", {}, ["observation"]),
    ],
)
def test_policy_learns_and_exports(observation, action, settings, input_names):
    spec = make_spec(observation, action, **settings)
    train_and_store(spec)
    assert evaluate("policy", None, {})["success_rate"] >= 0.9

    policy, env = read_policy(Path("policy", POLICY_FILE)), LampEnv(observation, action)
    observations = [env.reset(seed=seed)[0] for seed in range(8)]
    assert export("policy", "policy.onnx")["inputs"] == input_names
    leaves = iterate_leaves(env.observation_space, spec.algorithm.ignore_observations)
    inputs = {
        name: np.array([get_leaf(one, path) for one in observations], space.dtype)
        for name, (path, space) in zip(input_names, leaves, strict=True)
    }
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, inputs)
    assert all(action in env.action_space for action in actions)
    np.testing.assert_allclose(actions, [policy.act(one) for one in observations], atol=1e-4)


def test_rl_module_infers_from_dict_of_tensors():
    env = LampEnv("noise_and_vector")
    observation, _ = env.reset(seed=0)
    batch = {"obs": {key: torch.from_numpy(value[None]) for key, value in observation.items()}}
    with open_algorithm(make_spec("noise_and_vector", **CONV)) as algorithm:
        actions = algorithm.get_module().forward_inference(batch)["actions"]
        assert actions.tolist() == [algorithm.export_policy().act(observation)]


def test_nan_observation_is_named():
    with (
        open_algorithm(make_spec("nan")) as algorithm,
        pytest.raises(RunnerError, match=r"observation\['lidar'\]\[1\] is NaN"),
    ):
        algorithm.train()


def test_act_validates_used_keys_only():
    spec = make_spec("nested", ignore_observations=NESTED_IGNORED_KEYS)
    with open_algorithm(spec) as algorithm:
        policy = algorithm.export_policy()
    assert policy.act({"sensors": (None, {"lit": [[5], [0]]}, [0, 1])}) in range(3)
    with pytest.raises(ValueError, match=r"observation\['sensors'\]\[1\]\['lit'\] is missing"):
        policy.act({"sensors": (None, {}, [0, 1])})
    for invalid_value in (8, 4.5):
        with pytest.raises(ValueError, match=r"\['lit'\] is not in MultiDiscrete"):
            policy.act({"sensors": (None, {"lit": [[invalid_value], [0]]}, [0, 1])})


@pytest.mark.parametrize(
    ("observation", "settings"),
    [("noise_and_vector", {}), ("channels_first", {"conv": [[4, 3, 1]]})],
)
def test_state_without_version_keeps_version_1_preprocessing(observation, settings):
    spec = make_spec(observation, **settings)
    with open_algorithm(spec) as current:
        config = current.config.copy(copy_frozen=False)
        config.preprocessing_version, config.seed = 1, spec.seed
        original = config.build_algo()
        original.train()
        state = original.get_training_state()
        del state["preprocessing_version"]
        current.restore_training_state(state)
        original.train(), current.train()
        assert are_equal(current.get_training_state(), original.get_training_state())
        policy_state = current.export_policy().get_state()
        original.stop()
    assert policy_state.pop("preprocessing_version") == 1
    policy = type(current.export_policy()).from_state(spec.algorithm, policy_state)
    assert policy.observation_codec.version == 1
