import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import PROJECT_ROOT

import wayout
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.action_validation import validate_action
from wayout.platform.evaluation.command import evaluate, make_agent
from wayout.platform.evaluation.evaluator import Evaluator, make_episode_seeds

RUNS = PROJECT_ROOT / "tests/fixtures/version-1"


class Zigzag:
    """Its action depends on its own step count, and it overwrites each observation."""

    def __init__(self, observation_space=None, action_space=None):
        self.observation_space = observation_space

    def reset(self):
        self.step_count = 0

    def act(self, observation):
        assert self.observation_space is None or observation in self.observation_space
        self.step_count += 1
        action = (self.step_count // 2 + observation.argmax()) % 4
        observation[:] = 0
        return action


class NoReset:
    def __init__(self, observation_space, action_space):
        pass

    def act(self, observation):
        return 0


class NoSpaces(Zigzag):
    def __init__(self):
        pass


class WrongAct(Zigzag):
    def act(self):
        return 0


class OutOfRange(Zigzag):
    def act(self, observation):
        return 4


class Raising(Zigzag):
    def act(self, observation):
        raise KeyError("missing")


INSTANCE = Zigzag()


class NegateObservations(gymnasium.vector.VectorObservationWrapper):
    def __init__(self, envs):
        super().__init__(envs)
        self.single_observation_space = spaces.Box(-1, 0, envs.single_observation_space.shape)

    def observations(self, observations):
        return -observations


def test_class_plays_the_episodes_of_gymnasium_make():
    Path("plan.txt").write_text("....#.\n.#....\n..!..E\n......")
    spec, seeds = load_spec("maze", {"task.map": "plan.txt"}), make_episode_seeds(0, 30)
    agent = make_agent(f"{__name__}:Zigzag", None, spec)
    records = Evaluator(spec.task, 8).run_episodes(agent, seeds)
    env = gymnasium.make(
        spec.task.env_id, **spec.task.model_dump(exclude={"name", "wrappers", "info_metrics"})
    )
    expected, instance = [], Zigzag(env.observation_space)
    for seed in seeds.tolist():
        observation, rewards, is_done = env.reset(seed=seed)[0], [], False
        instance.reset()
        while not is_done:
            observation, reward, terminated, truncated, _ = env.step(instance.act(observation))
            rewards.append(reward)
            is_done = terminated or truncated
        expected.append((len(rewards), sum(rewards)))
    assert [(record["length"], record["return"]) for record in records] == expected
    assert len(set(expected)) > 3


def test_compare_takes_classes_objects_and_loaded_policies(store):
    run = RUNS / "maze"
    agents = [f"{__name__}:Zigzag", Zigzag, Zigzag(), run, wayout.load_policy(run)]
    overrides = {"evaluation.final_episodes": 4, "task.info_metrics": ["travelled"]}
    result = wayout.compare(run / "spec.yaml", agents, overrides)
    assert result["agents"][0]["info/travelled_high"] >= result["agents"][0]["info/travelled"] > 0
    assert "info/travelled" in Path(result["run_dir"], "comparison.md").read_text()
    names = [row["agent"] for row in result["agents"]]
    assert names[:3] == [f"{__name__}:Zigzag", "Zigzag", "Zigzag 2"]
    returns = [row["mean_return"] for row in result["agents"]]
    assert returns[0] == returns[1] == returns[2] != returns[3] == returns[4]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("NoReset", r"needs the method reset\(\)"),
        ("NoSpaces", r"must be callable as Name\(observation_space, action_space\)"),
        ("WrongAct", r"must be callable as act\(observation\)"),
        ("OutOfRange", r"the action 4 is not in Discrete\(4\)"),
        ("INSTANCE", "must be a class"),
        ("Missing", "does not define 'Missing'"),
    ],
)
def test_invalid_agent_is_named_in_the_error(name, message):
    with pytest.raises(wayout.InputError, match=f"^{__name__}:{name}: .*{message}"):
        evaluate(f"{__name__}:{name}", "maze", {})


def test_exception_in_act_keeps_its_type_and_names_the_agent():
    with pytest.raises(KeyError, match=f"the agent {__name__}:Raising"):
        evaluate(f"{__name__}:Raising", "maze", {})


@pytest.mark.parametrize(
    ("space", "valid", "invalid"),
    [
        (
            spaces.Discrete(3, start=1),
            [1, np.int8(3), [2], 2.0],
            [0, 1.5, None, "1", [1, 2], np.nan],
        ),
        (
            spaces.Box(-1, 1, (2,)),
            [(0, 1), [1 + 1e-9, -1]],
            [0.5, [0, 1.01], [0, np.inf], [0, [1]]],
        ),
        (spaces.MultiDiscrete([2, 3]), [[1, 2]], [[2, 2], [0.5, 1], [[1, 2]]]),
    ],
)
def test_action_validation(space, valid, invalid):
    for action in valid:
        assert validate_action(action, space, "agent") in space
    for action in invalid:
        with pytest.raises(wayout.InputError, match=r"^agent: the action"):
            validate_action(action, space, "agent")


def test_baseline_bypasses_observation_wrappers_and_info_metrics_are_reported():
    overrides = {"evaluation.final_episodes": 5}
    expected = evaluate("potential-field", "evacuation", overrides)
    overrides["task.wrappers"] = [f"{__name__}:NegateObservations"]
    overrides["task.info_metrics"] = ["is_success"]
    metrics = evaluate("potential-field", "evacuation", overrides)
    assert metrics == expected | {"info/is_success": expected["success_rate"]}


def test_stored_wrappers_need_permission():
    shutil.copytree(RUNS / "pendulum/policy", "policy")
    spec_path = Path("policy/spec.yaml")
    wrappers = "task:\n  wrappers: ['untrusted:Wrapper']\n"
    spec_path.write_text(spec_path.read_text().replace("task:\n", wrappers))
    with pytest.raises(wayout.InputError, match="--allow-import untrusted"):
        evaluate("policy", None, {})


def test_example_agent_beats_random_and_gets_a_report(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT_ROOT / "examples/agent")
    overrides = {"evaluation.final_episodes": 30}
    metrics = evaluate("wall_follower:WallFollower", "evacuation", overrides, "report")
    assert (
        metrics["success_rate"] > evaluate("random", "evacuation", overrides)["success_rate"] + 0.3
    )
    assert json.loads(Path("report/evaluation.json").read_text()) == metrics
    assert Path("report/pictures/routes.png").is_file()
