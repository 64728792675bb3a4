import json
import shutil
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import onnxruntime
import pytest
import yaml
from PIL import Image
from plans import make_plan
from support import PROJECT_ROOT, run_wayout

import wayout
from wayout.algos.rescue.detector import Detector
from wayout.algos.rescue.directions import format_directions
from wayout.algos.rescue.mission_log import group_adjacent_cells
from wayout.platform.evaluation.command import evaluate
from wayout.platform.inference.onnx_export import export

RUNS = PROJECT_ROOT / "tests/fixtures/version-1"
# Trained on:  E...
#              .#x.
#              ..#V
RUN = RUNS / "fire"


def test_mission_writes_text_json_and_pictures():
    process = run_wayout("rescue", RUN, "--out", "report", fork=True)
    report = json.loads(Path("report/report.json").read_text())
    assert (report["found"], report["position"], report["length"]) == (True, [3, 2], 5)
    assert report["route"] == [[0, 0], [1, 0], [2, 0], [3, 0], [3, 1], [3, 2]]
    assert "3. Turn right, and go 2 m to 3,2." in process.stdout
    assert process.stdout.startswith(Path("report/report.txt").read_text())
    assert Image.open(report["animation"]).n_frames > report["search_steps"] >= 4
    assert Image.open(report["picture"]).width > 400
    (fire,) = report["fires"]
    assert fire["position"] in ([1, 1], [2, 2])
    assert fire["length"] == {1: 1, 2: 3}[fire["position"][0]]


def test_empty_building_reports_no_victim():
    report = wayout.rescue(RUN, victim="none")
    assert (report["found"], report["position"], report["route"]) == (False, None, [])
    assert report["summary"].startswith("Nobody found,")
    assert report["unseen_cells"] == 1


def test_detection_below_threshold_is_reported_as_possible():
    with mock.patch.object(
        Detector,
        "predict_probabilities",
        lambda *arguments, original=Detector.predict_probabilities: 0.9 * original(*arguments),
    ):
        report = wayout.rescue(RUN)
    assert not report["found"]
    assert [candidate["position"] for candidate in report["possible"]] == [[3, 2]]
    assert "Somebody may be at 3,2" in Path(report["text"]).read_text()


@pytest.mark.parametrize(
    ("run", "options", "message"),
    [
        ("fire", {"victim": "1,1"}, "victim 1,1 is in a wall"),
        ("fire", {"victim": "9,9"}, "off the plan"),
        ("fire", {"smoke": "some"}, "smoke: expected none"),
        ("maze", {}, "is a dqn run on the maze task"),
        ("fire-paper", {}, "has no detector"),
    ],
)
def test_invalid_mission_raises_input_error(run, options, message):
    with pytest.raises(wayout.InputError, match=message):
        wayout.rescue(RUNS / run, **options)
    assert not Path("runs").exists()


def test_wrapped_task_needs_allowed_import(monkeypatch):
    shutil.copytree(RUN / "policy", "policy")
    spec = yaml.safe_load(Path("policy/spec.yaml").read_text())
    spec["task"]["wrappers"] = ["mission_wrapper:VectorWrapper"]
    Path("policy/spec.yaml").write_text(yaml.safe_dump(spec))
    Path("mission_wrapper.py").write_text("from gymnasium.vector import VectorWrapper")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(wayout.InputError, match="--allow-import mission_wrapper"):
        wayout.rescue("policy")
    assert wayout.rescue("policy", allow_imports=["mission_wrapper"])["position"] == [3, 2]


def test_turns_are_relative_to_walking_direction():
    cells = np.array([(1, 0), (1, 1), (0, 1), (0, 2), (0, 3)])
    assert format_directions(make_plan("....", "...."), cells) == [
        "Enter at 0,1.",
        "Go 1 m to 1,1.",
        "Turn left, and go 1 m to 1,0.",
        "Turn right, and go 2 m to 3,0.",
    ]


def test_fire_cells_are_grouped_by_8_connectivity_in_detection_order():
    cells = [(4, 4), (-1, 0), (1, 2), (0, 1), (4, 6)]
    assert group_adjacent_cells(cells) == [[(4, 4)], [(-1, 0), (1, 2), (0, 1)], [(4, 6)]]


def test_sweep_baseline_uses_run_detector(store):
    overrides = {"evaluation.final_episodes": 50}
    rows = wayout.compare(RUN / "spec.yaml", ["sweep", RUN], overrides)["agents"]
    assert [row["agent"] for row in rows] == ["sweep", "fire"]
    assert min(row["success_rate"] for row in rows) > 0.8
    assert (
        evaluate("sweep", str(RUN / "spec.yaml"), overrides)["mean_steps"] == rows[0]["mean_steps"]
    )
    with pytest.raises(wayout.InputError, match="borrows the detector"):
        evaluate("sweep", "fire", overrides)
    with pytest.raises(wayout.InputError, match="only the plan that it was trained on"):
        evaluate(str(RUN), None, {"task.dangers": "1,2"})
    Path("open.txt").write_text("E...\n.#..\n..#V")
    with pytest.raises(wayout.InputError, match="other hidden walls"):
        evaluate(str(RUN), None, {"task.map": "open.txt"})


def test_stored_run_resumes_and_logs_detector_metrics(store):
    shutil.copytree(RUN, "run")
    steps = json.loads(Path("run/run.json").read_text())["result"]["env_steps"]
    result = wayout.resume("run", {"stop.steps": steps + 1})
    assert result["evaluation"]["success_rate"] > 0.8
    run = store.get_run("run")
    assert {f"train/detector_{name}" for name in ("loss", "precision", "recall")} <= {
        *run.data.metrics
    }
    pictures = {f"pictures/{name}.png" for name in ("detector", "search", "learned_routes")}
    assert pictures <= store.list_artifacts(run.info.run_id)


def test_onnx_outputs_match_policy():
    observations = gymnasium.make_vec("wayout/FireRescue-v0", 20, mission=True).reset(seed=0)[0]
    outputs = {}
    for run, inputs in (
        ("fire", observations["looks"][:, 1]),
        ("fire-paper", observations["frames"]),
    ):
        (name,) = export(str(RUNS / run), f"{run}.onnx")["inputs"]
        session = onnxruntime.InferenceSession(f"{run}.onnx")
        outputs[run] = session.run(None, {name: np.ascontiguousarray(inputs)})
    probabilities = wayout.load_policy(RUN).detector.predict_probabilities(
        observations["looks"][:, 1]
    )
    np.testing.assert_allclose(np.stack(outputs["fire"], 1), probabilities, atol=1e-4)
    policy = wayout.load_policy(RUNS / "fire-paper")
    assert outputs["fire-paper"][0].tolist() == [
        policy.act(frames) for frames in observations["frames"]
    ]
