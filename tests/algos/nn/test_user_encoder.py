"""`algorithm.encoder`: a user's torch module in DQN and DDPG."""

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from lamp_envs import NESTED_IGNORED_KEYS, LampEnv, make_image_space
from lamp_training import make_spec, open_algorithm, train_and_store
from support import PROJECT_ROOT, are_equal, read_weights

import wayout
from wayout import InputError
from wayout.algos.core.preprocessing import ObservationCodec
from wayout.algos.dqn.settings import DQNSettings
from wayout.algos.nn.networks import get_weights
from wayout.algos.nn.user_encoder import UserEncoder
from wayout.common.imports import allow_modules
from wayout.envs.core.task_info import TaskInfo
from wayout.platform.evaluation.command import evaluate
from wayout.platform.inference.onnx_export import export


@pytest.fixture(autouse=True)
def _allow_test_encoders():
    with allow_modules(["user_encoders"]):
        yield


def record_input(space, observations, **settings):
    """Returns the module after a call on the encoded batch `observations`."""
    settings = DQNSettings(encoder="user_encoders:Recording", **settings)
    codec = ObservationCodec(space, settings)
    encoder = UserEncoder(settings.encoder, codec)
    encoder(torch.from_numpy(codec.encode(observations)))
    return encoder.module


def assert_export_matches(policy, observation):
    env = LampEnv(observation)
    space, observations = env.observation_space, [env.reset(seed=seed)[0] for seed in range(8)]
    batch = concatenate(space, observations, create_empty_array(space, len(observations)))
    inputs = batch if isinstance(batch, dict) else {"observation": batch}
    assert set(export("policy", "policy.onnx")["inputs"]) == inputs.keys()
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, inputs)
    np.testing.assert_allclose(actions, [policy.act(one) for one in observations], atol=1e-4)


def test_module_gets_observations_in_their_own_shapes():
    space = spaces.Dict(
        camera=make_image_space(2, 5, 3),
        gear=spaces.Discrete(3, start=1),
        ranges=spaces.Box(0, np.inf, (2, 1)),
    )
    pixels = np.arange(30, dtype=np.uint8).reshape(1, 2, 5, 3)
    batch = {"camera": pixels, "gear": np.array([2]), "ranges": np.array([[[3], [np.inf]]])}
    module = record_input(space, batch)
    assert module.observation_space == space
    np.testing.assert_allclose(module.observations["camera"], pixels / 255, rtol=1e-6)
    assert module.observations["camera"].is_contiguous()
    assert module.observations["gear"].tolist() == [[0, 1, 0]]
    assert module.observations["ranges"].tolist() == [[[3], [10]]]
    assert record_input(space["gear"], batch["gear"]).observations.tolist() == [[0, 1, 0]]


def test_ignored_keys_are_absent_from_space_and_input():
    space = LampEnv("nested").observation_space
    batch = {"sensors": (None, {"lit": np.array([[[6], [-1]]])}, np.array([[0, 1]]))}
    module = record_input(space, batch, ignore_observations=NESTED_IGNORED_KEYS)
    assert module.observation_space == spaces.Dict(sensors=spaces.Tuple(space["sensors"][1:]))
    ((lamps, bits),) = module.observations.values()
    assert (lamps["lit"].tolist(), bits.tolist()) == ([[0, 1, 0, 1, 0]], [[0, 1]])


@pytest.mark.parametrize("action", ["discrete", "continuous"])
def test_stateful_module_learns_and_exports(action):
    spec = make_spec("noise_and_vector", action, encoder="user_encoders:Stateful")
    policy = train_and_store(spec)
    assert evaluate("policy", None, {})["success_rate"] >= 0.9
    assert_export_matches(policy, "noise_and_vector")


@pytest.mark.parametrize(
    ("action", "settings", "online", "target"),
    [
        ("discrete", {"target_every": 8}, "policy.convolutions", "target.convolutions"),
        ("continuous", {}, "policy.encoder", "target_policy.encoder"),
        ("continuous", {}, "critics.0.encoder", "target_critics.0.encoder"),
    ],
)
def test_stateful_module_resumes_exactly_and_updates_targets(action, settings, online, target):
    settings |= {"encoder": "user_encoders:Stateful", "steps_per_update": 4, "learning_starts": 0}
    spec = make_spec("noise_and_vector", action, **settings)
    with open_algorithm(spec) as original, open_algorithm(spec) as resumed:
        initial = get_weights(original.learner.networks)
        original.train()
        resumed.restore_training_state(original.get_training_state())
        original.train(), resumed.train()
        assert are_equal(original.get_training_state(), resumed.get_training_state())
        weights = get_weights(original.learner.networks)
    changed = {name for name in weights if not np.array_equal(weights[name], initial[name])}
    for prefix in (online, target):
        assert {f"{prefix}.module.layers.{n}" for n in ("0.weight", "1.running_mean")} <= changed
    assert not [name for name in changed if "frozen" in name or "unused" in name]
    # The counter advances in training mode only, and the target copies it.
    online_count, target_count = (weights[f"{n}.module.call_count"] for n in (online, target))
    assert 0 <= online_count - target_count <= 8 < online_count
    assert online_count <= 2 * original.learner.update_count


def test_data_dependent_control_flow_trains_and_is_not_exported():
    train_and_store(make_spec("vector", encoder="user_encoders:Branching"), 512)
    assert evaluate("policy", None, {})["success_rate"] == 1
    with pytest.raises(InputError, match="ONNX would store as a constant"):
        export("policy", "policy.onnx")


def test_attention_exports():
    policy = train_and_store(
        make_spec("vector", "continuous", encoder="user_encoders:Attention"), 0
    )
    assert_export_matches(policy, "vector")


def test_unsupported_onnx_operator_is_named():
    train_and_store(make_spec("vector", encoder="user_encoders:NoOnnxOperator"), 0)
    with pytest.raises(InputError, match=r"no ONNX form.*lgamma"):
        export("policy", "policy.onnx")


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("user_encoders:Missing", "does not define 'Missing'"),
        ("user_encoders:concatenate_leaves", "not a subclass of torch.nn.Module"),
        ("torch.nn:Linear", r"Linear\(observation_space\) raised TypeError"),
        ("user_encoders:WrongInputSize", "shapes cannot be multiplied"),
        ("user_encoders:ReturnsTuple", "returned a tuple"),
        ("user_encoders:Squeezing", r"batch of 1 in eval mode returned .* \[16\]"),
        ("user_encoders:AlwaysDropout", "differ in eval mode"),
        ("user_encoders:UnregisteredTensor", "register_buffer"),
        ("user_encoders:UpdatesInEvalMode", "changes total in eval mode"),
        ("user_encoders:BreaksBackward", "backward pass"),
    ],
)
def test_unfit_module_is_refused(encoder, message):
    task_info = TaskInfo(spaces.Box(-3e38, 3e38, (3,)), spaces.Discrete(3))
    with pytest.raises(InputError, match=f"^encoder: .*{message}"):
        DQNSettings(encoder=encoder).check_task(task_info)


def test_encoder_and_conv_are_exclusive():
    with pytest.raises(InputError, match="encoder replaces conv"):
        make_spec("channels_first", encoder="user_encoders:Linear", conv=[[4, 3, 1]])


def test_example_trains_resumes_and_exports(store, monkeypatch):
    directory = PROJECT_ROOT / "examples/encoder"
    monkeypatch.syspath_prepend(directory)
    overrides = {"algorithm.envs_per_runner": 8, "algorithm.rollout_steps": 8}
    overrides |= {"algorithm.learning_starts": 0, "algorithm.replay_size": 1000}
    overrides |= {"algorithm.hidden": [16], "resources.runners": 0, "stop.steps": 256}
    overrides |= {"evaluation.episodes": 2, "evaluation.final_episodes": 2}
    overrides |= {"evaluation.every_steps": 256, "evaluation.keep": "last", "task.max_steps": 60}
    wayout.train(directory / "spec.yaml", overrides, out="run")
    first_weights = read_weights("run")
    with pytest.raises(InputError, match="--allow-import ray_encoder"):
        wayout.load_policy("run")
    with allow_modules(["ray_encoder"]):
        assert wayout.resume("run", {"stop.steps": 512})["env_steps"] == 512
        export("run", "policy.onnx")
        policy = wayout.load_policy("run")
    name = "policy.encoder.module.convolutions.0.weight"
    assert not np.array_equal(read_weights("run")[name], first_weights[name])
    scans = np.random.default_rng(0).random((8, 36), np.float32)
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": scans})
    np.testing.assert_allclose(actions, [policy.act(scan) for scan in scans], atol=1e-5)
