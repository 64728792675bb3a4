"""The presets that combine a network with a planner or a belief, from training to use."""

import json
import shutil
from pathlib import Path

import gymnasium
import pytest
from lamp_training import open_algorithm
from support import PROJECT_ROOT

import wayout
from wayout.algos.core.episode_metrics import summarize_episodes
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.command import evaluate, prepare_evaluation_spec
from wayout.platform.evaluation.evaluator import Evaluator, make_episode_seeds
from wayout.platform.inference.onnx_export import export
from wayout.platform.inference.route import RouteQuery, route

SHORT_RUN = {"stop.steps": 2048, "evaluation.episodes": 4, "evaluation.final_episodes": 8}
SHORT_RUN |= {"algorithm.hidden": [16], "algorithm.learning_starts": 0}
CORRIDORS = "......#...\n.####.#.#.\n........#.\n"


def run_route(**query):
    return route(RouteQuery.parse({"agent": "run"} | query, ""), None)


def assert_acts_on_raw_observation(run, env):
    assert wayout.load_policy(run).act(env.reset(seed=0)[0]) in env.action_space


def evaluate_before_and_after_training(preset, overrides):
    """Returns the metrics of the initial network and of one trained for 2,048 steps."""
    settings = {"hidden": [32], "envs_per_runner": 32, "learning_starts": 0, "batch_size": 64}
    settings |= {"replay_size": 10_000, "lr": 3e-3}
    common = {f"algorithm.{key}": value for key, value in settings.items()}
    spec = load_spec(preset, common | {"evaluation.every_steps": 2048} | overrides)
    with open_algorithm(spec) as algorithm:
        policies = [algorithm.export_policy()]
        while algorithm.env_steps < 2048:
            algorithm.train()
        policies.append(algorithm.export_policy())
    evaluator, seeds = Evaluator(spec.task, 64), make_episode_seeds(0, 64)
    return [summarize_episodes(evaluator.run_episodes(policy, seeds)) for policy in policies]


def test_shielded_network_learns_short_paths():
    """The shield alone guarantees arrival, so only the path length shows learning."""
    overrides = {"task.sides": [16, 16], "task.view": 5}
    overrides |= {"algorithm.epsilon_steps": 2000, "algorithm.steps_per_update": 8}
    before, after = evaluate_before_and_after_training("any-building", overrides)
    assert before["spl"] < 0.5 and after["spl"] > 0.85


def test_residual_network_learns_to_escape():
    """At `correction: 2`, the initial network overrides the planner; only rewards can repair it."""
    Path("hall.txt").write_text("E" + "." * 30 + "E\n" + ("#" + "." * 30 + "#\n") * 7)
    task = {"map": "hall.txt", "max_steps": 20, "fire.speed": 0.01}
    task |= {"progress_shaping": 200, "exit_reward": 0}
    settings = {"correction": 2, "saturation_penalty": 0, "gamma": 0.5, "n_step": 1}
    settings |= {"actor_lr": 3e-4, "steps_per_update": 4}
    overrides = {f"task.{key}": value for key, value in task.items()}
    overrides |= {f"algorithm.{key}": value for key, value in settings.items()}
    before, after = evaluate_before_and_after_training("evacuation-spreading", overrides)
    assert before["success_rate"] < 0.4 and after["success_rate"] > 0.85


def test_map_directory_trains_policy_for_any_plan(store):
    Path("floors").mkdir()
    for index in range(4):
        Path(f"floors/{index}.txt").write_text(CORRIDORS * (1 + index))
    result = wayout.train("any-building", SHORT_RUN, map="floors", out="run")
    for index in range(4, 9):
        Path(f"floors/{index}.txt").write_text(CORRIDORS * (1 + index))
    trained_task = load_spec("run/spec.yaml").task
    (test_map,) = trained_task.for_split("test").get_active_maps()
    extended_spec = load_spec("any-building", {"task.map": "floors"})
    policy_paths = [Path("run/policy/policy.safetensors")]
    unseen_maps = prepare_evaluation_spec(extended_spec, policy_paths).task.get_active_maps()
    assert {*unseen_maps} == {test_map.removesuffix(".npz"), *(f"{n}.txt" for n in range(4, 9))}
    shutil.rmtree("floors")
    assert evaluate("run", None, {}) == result["evaluation"]
    assert {"maps/0.txt.npz", "pictures/episode.gif"} <= store.list_artifacts(
        result["mlflow_run_id"]
    )
    assert wayout.resume("run", {"stop.steps": 3072})["env_steps"] == 3072

    office = PROJECT_ROOT / "examples/office/map.yaml"
    assert evaluate("run", None, {"task.map": office}) != result["evaluation"]
    route_result = run_route(map=office, start="-1,1.5", goal="3,1.5")
    assert route_result["success"] and route_result["waypoints"][-1] == pytest.approx(
        [3, 1.5], abs=0.2
    )
    Path("a.map").write_text("type octile\nheight 1\nwidth 5\nmap\n...@.\n")
    assert run_route(map="a.map", start="0,0", goal="4,0")["outcome"] == "there is no route"
    Path("a.scen").write_text("\n".join(f"0 a.map 5 1 0 0 {x} 0 0" for x in (2, 4, 0)))
    assert run_route(map="a.map", scen="a.scen") == {"lengths": [2, None, 0]}
    assert_acts_on_raw_observation("run", gymnasium.make("wayout/Maze-v0", view=11))
    with pytest.raises(wayout.InputError, match="no ONNX form"):
        export("run", "policy.onnx")


def test_spreading_fire_on_user_plan_is_compared_with_oracle(store):
    Path("a.txt").write_text("E" + "." * 60 + "E\n" + ("#" + "." * 60 + "#\n") * 5)
    wayout.train("evacuation-spreading", SHORT_RUN, map="a.txt", out="run")
    assert Path("run/pictures/survival.png").is_file()
    env = gymnasium.make("wayout/Evacuation-v0", map="a.txt", fire={})
    assert_acts_on_raw_observation("run", env)
    # The comparison uses the built-in plan, which the policy was not trained on.
    agents, overrides = ["run", "astar", "clairvoyant"], {"evaluation.final_episodes": 60}
    rows = wayout.compare("evacuation-spreading", agents, overrides, out="both")["agents"]
    _, astar, oracle = rows
    assert oracle["avoidable_rate"] == 0
    expected_rate = 1 - astar["success_rate"] / oracle["success_rate"]
    assert astar["avoidable_rate"] == pytest.approx(expected_rate)


def test_plume_run_keeps_last_policy_and_validates_observations(store):
    result = wayout.train("plume", SHORT_RUN | {"evaluation.every_steps": 1024}, out="run")
    assert result["best_env_steps"] == result["env_steps"]
    assert json.loads(Path("run/evaluation.json").read_text())["spl"] is None
    assert_acts_on_raw_observation("run", gymnasium.make("wayout/Plume-v0"))
    with pytest.raises(ValueError, match="whole numbers"):
        wayout.load_policy("run").act([19, 0, 0])
