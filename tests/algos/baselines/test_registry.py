import gc
from pathlib import Path
from types import FunctionType, ModuleType
from unittest import mock

import gymnasium
import numpy as np
import pytest
from support import PROJECT_ROOT

import wayout
from wayout.algos.baselines.registry import ANY_VARIANT, BASELINES, make_baseline
from wayout.envs.evacuation.config import SPREADING_FIRE_VARIANT
from wayout.envs.maze.config import LOCAL_VIEW_VARIANT
from wayout.envs.navigation.config import NavigationSettings
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.evaluator import Evaluator, make_episode_seeds

RUNS = PROJECT_ROOT / "tests/fixtures/version-1"
# By variant: a stored run with a small task of that variant.
RUN_NAMES = {
    "maze": "maze",
    LOCAL_VIEW_VARIANT: "any-building",
    "evacuation": "evacuation-spreading",
    SPREADING_FIRE_VARIANT: "evacuation-spreading",
    "fire": "fire",
    "source": "source",
    "plume": "plume",
}
VARIANTS = [*RUN_NAMES, "navigation"]
CASES = [
    (name, variant)
    for name, entry in BASELINES.items()
    for variant in (VARIANTS if ANY_VARIANT in entry.class_paths else entry.class_paths)
]
# What the `knows` column must say of a baseline that is given each state.
DISCLOSURES = {"pose": "pose", "shortest_path": "the plan", "fire_arrival_steps": "future"}


def create_evaluator(variant):
    if variant == "navigation":
        return Evaluator(NavigationSettings(max_steps=30), 2)
    overrides = {"task.max_steps": 30} | ({"task.fire": None} if variant == "evacuation" else {})
    if variant == SPREADING_FIRE_VARIANT:  # a fire belief's setup time grows with the plan's area
        Path("plan.txt").write_text("\n".join(["E" + "." * 14 + "E"] * 4))
        overrides |= {"task.map": "plan.txt", "task.cell_size": 1.0}
    task = load_spec(RUNS / RUN_NAMES[variant] / "spec.yaml", overrides).task
    assert task.variant == variant
    return Evaluator(task, 2)


def find_reachable_objects(root):
    """Follows attributes, containers, bound methods and closures, but not module globals."""
    objects, stack = {}, [root]
    while stack:
        item = stack.pop()
        if id(item) in objects or isinstance(item, type | ModuleType):
            continue
        objects[id(item)] = item
        if isinstance(item, FunctionType):
            stack += item.__closure__ or ()
        elif isinstance(item, np.ndarray):
            stack.append(item.base)
        elif not type(item).__module__.startswith("numba"):
            stack += gc.get_referents(item)
    return list(objects.values())


def assert_independent(agent, envs):
    objects = find_reachable_objects(agent)
    assert not any(isinstance(item, gymnasium.vector.VectorEnv) for item in objects)
    env_arrays = {id(item) for item in vars(envs).values() if isinstance(item, np.ndarray)}
    assert not env_arrays & set(map(id, objects))


@pytest.mark.parametrize(("name", "variant"), CASES)
def test_baseline_plays_its_variant_with_only_its_declared_state(name, variant):
    evaluator = create_evaluator(variant)
    is_borrowing = BASELINES[name].borrowed_attribute
    policy = wayout.load_policy(RUNS / RUN_NAMES[variant]) if is_borrowing else None
    agent, envs = make_baseline(name, evaluator.task_info, policy), evaluator.envs
    with mock.patch.object(envs, "get_state", wraps=envs.get_state) as get_state:
        records = evaluator.run_episodes(agent, make_episode_seeds(0, 3))
    assert [1 <= record["length"] <= 30 for record in records] == [True] * 3
    declared = {*agent.privileged_episode_state, *agent.privileged_step_state}
    assert {call.args[0] for call in get_state.call_args_list} == declared
    assert all(DISCLOSURES[state] in agent.inputs_description for state in declared)
    assert_independent(agent, envs)


@pytest.mark.parametrize("variant", sorted(RUN_NAMES.keys() - {"evacuation"}))
def test_trained_policy_gets_no_state_and_holds_no_env(variant):
    evaluator, policy = create_evaluator(variant), wayout.load_policy(RUNS / RUN_NAMES[variant])
    policy.set_task_info(evaluator.task_info)
    assert policy.privileged_episode_state == policy.privileged_step_state == ()
    assert_independent(policy, evaluator.envs)


@pytest.mark.parametrize(
    "get_reference",
    [lambda envs: envs.get_poses, lambda envs: lambda: envs, lambda envs: envs._episodes["x"]],
)
def test_independence_check_detects_indirect_references(get_reference):
    evaluator = create_evaluator("maze")
    agent = make_baseline("random", evaluator.task_info)
    agent.reference = get_reference(evaluator.envs)
    with pytest.raises(AssertionError):
        assert_independent(agent, evaluator.envs)


def test_unlisted_variant_and_missing_policy_are_input_errors():
    with pytest.raises(wayout.InputError, match=r"a baseline for source or .*, not for maze"):
        make_baseline("bayes", create_evaluator("maze").task_info)
    with pytest.raises(wayout.InputError, match="sweep borrows the detector of a `fire` run"):
        make_baseline("sweep", create_evaluator("fire").task_info)
