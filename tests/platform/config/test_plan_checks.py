import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from plans import make_two_room_plan

import wayout
from wayout.envs.core.plotting import draw_reachability
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.fire_rescue.config import FireSettings
from wayout.envs.maps.readers.stored import encode_plan
from wayout.envs.maze.config import MazeSettings
from wayout.envs.source_seeking.config import SourceSettings
from wayout.platform.config.loader import load_spec, store_spec
from wayout.platform.config.plan_checks import compute_plan_metrics
from wayout.platform.config.validation import build_checked_task, build_env, validate_spec
from wayout.platform.evaluation.command import evaluate, prepare_evaluation_spec

TWO_EPISODES = {"evaluation.final_episodes": 2}
NARROW_DOOR = (46, 55)


def write_plan(plan, path="rooms.npz"):
    Path(path).write_bytes(encode_plan(plan))
    return {"task.map": path, "task.exits": [1, 2.5]}


def count_unreachable_pixels(path):
    red, green, blue = np.asarray(Image.open(path).convert("RGB")).astype(int).transpose(2, 0, 1)
    return np.count_nonzero((red > green + 50) & (blue > green + 50))


def test_new_run_on_a_sealed_room_is_refused_with_a_plot(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    overrides = write_plan(make_two_room_plan())
    with pytest.raises(wayout.InputError, match=r"\d+\.\d% of the free area") as error:
        wayout.train("maze", overrides, out="run")
    message = str(error.value)
    for key in ("starts", "cell_size", "openings", "min_wall_thickness"):
        assert f"task.{key}" in message
    assert count_unreachable_pixels(message.split()[-1]) > 10_000
    assert not Path("run").exists()
    monkeypatch.setattr("wayout.platform.config.plan_checks._draw_unreachable_area", lambda _: "")
    with pytest.raises(wayout.InputError, match="cannot reach an exit"):
        evaluate("astar", "evacuation", overrides)
    with pytest.raises(wayout.InputError, match="cannot reach an exit"):
        wayout.compare("maze", ["astar"], overrides)


def test_results_include_unreachable_fraction_only_for_tasks_with_exits(store):
    Path("plan.txt").write_text("ES.#..")
    overrides = TWO_EPISODES | {"task.map": "plan.txt"}
    assert evaluate("astar", "maze", overrides)["unreachable_fraction"] == 0.5
    assert wayout.compare("maze", ["astar"], overrides)["unreachable_fraction"] == 0.5
    assert "unreachable_fraction" not in evaluate("astar", "any-building", TWO_EPISODES)


def test_reachability_plot_depends_on_the_radius():
    plan = make_two_room_plan(NARROW_DOOR)
    for radius in (0, 0.6):
        task = EvacuationSettings(exits=(1, 2.5), radius=radius)
        draw_reachability(task.compute_reachability(plan), Path(f"{radius}.png"))
    assert count_unreachable_pixels("0.png") == 0
    assert count_unreachable_pixels("0.6.png") > 10_000


@pytest.mark.parametrize(
    "task",
    [
        EvacuationSettings(max_move=0.026),
        MazeSettings(max_steps=5),
        MazeSettings(view=5, max_steps=3),
        FireSettings(max_steps=2),
        SourceSettings(step_length=0.02),
    ],
)
def test_insufficient_step_limit_is_refused_with_a_sufficient_value(task):
    with pytest.raises(wayout.InputError, match="steps cannot reach the goal") as error:
        build_checked_task(task)
    max_steps = int(re.search(r"set task.max_steps=(\d+)", str(error.value))[1])
    envs = build_checked_task(task.model_copy(update={"max_steps": max_steps}))
    assert envs.compute_required_steps().max() < max_steps


def test_step_limit_that_is_exactly_sufficient_is_accepted():
    assert evaluate("astar", "maze", TWO_EPISODES | {"task.max_steps": 6})["success_rate"] == 1


def test_version_1_run_keeps_its_grid_and_is_refused_only_as_a_new_task(monkeypatch):
    monkeypatch.setattr("wayout.platform.config.plan_checks._draw_unreachable_area", lambda _: "")
    plan = make_two_room_plan(NARROW_DOOR)
    # The arrays of format version 1.
    np.savez("old.npz", format_version=1, cells=plan.cells, cell_size=0.05, origin=plan.origin)
    overrides = {"task.map": "old.npz", "task.exits": [1, 2.5], "task.radius": 0.2}
    store_spec(load_spec("maze", overrides), Path("run"))
    spec, policies = load_spec("run/spec.yaml"), [Path("run/policy.safetensors")]

    validate_spec(spec, "run", is_resumed=True)
    task = prepare_evaluation_spec(spec, policies).task
    assert build_env(task).single_observation_space.n == 40 * 20
    assert compute_plan_metrics(task) == {"unreachable_fraction": pytest.approx(0.728, abs=0.001)}
    for changes in ({"task.radius": 0.21}, write_plan(plan)):
        with pytest.raises(wayout.InputError, match=r"cannot reach an exit.*cells of 0\.25 m"):
            prepare_evaluation_spec(load_spec("run/spec.yaml", changes), policies)
    with pytest.raises(wayout.InputError, match=r"set task\.cell_size=0\.15"):
        validate_spec(spec, "run")
