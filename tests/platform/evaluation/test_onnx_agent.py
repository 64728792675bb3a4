import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from gymnasium import spaces
from support import PROJECT_ROOT

import wayout
from wayout.platform.evaluation.command import evaluate
from wayout.platform.evaluation.onnx_agent import OnnxAgent
from wayout.platform.inference.onnx_export import export

RUNS = PROJECT_ROOT / "tests/fixtures/version-1"
VECTOR_SPACE = spaces.Box(-1, 1, (3,))
ARGMAX = "y = ArgMax<axis=-1, keepdims=0>(x)"


def create_agent(signature, nodes, observation_space=VECTOR_SPACE):
    text = f'<ir_version: 8, opset_import: ["": 17]> policy {signature} {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), "agent.onnx")
    return OnnxAgent("agent.onnx", observation_space, spaces.Discrete(3))


@pytest.mark.parametrize("name", ["maze", "pendulum"])
def test_export_scores_like_its_policy(name):
    export(str(RUNS / name), "policy.onnx")
    spec, overrides = str(RUNS / name / "spec.yaml"), {"evaluation.final_episodes": 4}
    expected = evaluate(str(RUNS / name), spec, overrides)
    metrics = evaluate("policy.onnx", spec, overrides)
    assert metrics == expected | {"mean_return": pytest.approx(expected["mean_return"], rel=1e-3)}
    with pytest.raises(wayout.InputError, match=r"^policy\.onnx: the input .* does not fit"):
        evaluate("policy.onnx", "evacuation", overrides)


def test_export_of_a_detector_is_refused():
    export(str(RUNS / "fire"), "detector.onnx")
    with pytest.raises(wayout.InputError, match="does not map observations to actions"):
        evaluate("detector.onnx", str(RUNS / "fire/spec.yaml"), {})


@pytest.mark.parametrize(
    ("signature", "nodes"),
    [
        ("(float[N, 3] x) => (int64[N] y)", ARGMAX),
        ("(double[1, 3] x) => (int64[1] y)", ARGMAX),
        ("(float[3] x) => (int64 y)", ARGMAX),
        (
            "(float[N, 3] x) => (float[N, 3] q, int64[N, 1] action)",
            "q = Neg(x) action = ArgMin<axis=1>(q)",
        ),
    ],
)
def test_graph_with_any_batch_axis(signature, nodes):
    observations = np.eye(3, dtype=np.float32)[[2, 0, 1, 1]]
    actions = create_agent(signature, nodes).act_batch(observations, np.arange(4))
    assert actions.tolist() == [2, 0, 1, 1]


def test_inputs_are_matched_with_keys():
    space = spaces.Dict(bias=VECTOR_SPACE, cell=spaces.Discrete(3, start=5), note=spaces.Text(3))
    agent = create_agent(
        "(float[N, 3] cell, float[N, 3] bias) => (int64[N] y)",
        f"x = Sub(cell, bias) {ARGMAX}",
        space,
    )
    bias = np.array([[0, 0, 0], [0, 0, 0], [1, -1, 0]], np.float32)
    actions = agent.act_batch({"bias": bias, "cell": np.array([7, 6, 5])}, np.arange(3))
    assert actions.tolist() == [2, 1, 1]
    with pytest.raises(wayout.InputError, match=r"'x' is not a key .*: bias, cell, note"):
        create_agent("(float[N, 3] x) => (int64[N] y)", ARGMAX, space)


@pytest.mark.parametrize(
    ("signature", "nodes", "message"),
    [
        ("(float[N, 4] x) => (int64[N] y)", ARGMAX, r"does not fit .* shape \(3,\)"),
        ("(int32[N, 3] x) => (int64[N] y)", ARGMAX, r"tensor\(int32\)"),
        ("(float[N, 3] x, float[N, 3] h) => (int64[N] y)", ARGMAX, "has 2 inputs"),
        ("(float[N, 3] x) => (float[N, 3] y)", "y = Neg(x)", r"its shape is \(3,\), not \(\)"),
        ("(float[N, 3] x) => (int64[3] y)", "y = ArgMax<keepdims=0>(x)", "3 rows for a batch of 2"),
    ],
)
def test_graph_that_does_not_fit_is_named_in_the_error(signature, nodes, message):
    with pytest.raises(wayout.InputError, match=f"^agent.onnx: .*{message}"):
        create_agent(signature, nodes).act_batch(np.zeros((2, 3), np.float32), np.arange(2))


def test_unreadable_file_and_missing_runtime(monkeypatch):
    with pytest.raises(wayout.InputError, match=r"^agent\.onnx: no such file"):
        evaluate("agent.onnx", "maze", {})
    Path("agent.onnx").write_text("not a graph")
    with pytest.raises(wayout.InputError, match="cannot load it"):
        evaluate("agent.onnx", "maze", {})
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(wayout.InputError, match="pip install onnxruntime"):
        evaluate("agent.onnx", "maze", {})
