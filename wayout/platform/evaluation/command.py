"""`wayout evaluate`: one agent on test episodes."""

import logging
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from gymnasium import Space

from wayout.algos.baselines.registry import BASELINES, get_baseline_class_path, make_baseline
from wayout.algos.core.agent import Agent
from wayout.common.errors import InputError, prefix_errors
from wayout.common.imports import allow_modules, find_named_modules
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.core.task_info import get_task_info
from wayout.envs.core.wrappers import unwrap_observations
from wayout.platform.config.loader import (
    SPEC_FILE,
    SpecDict,
    load_spec,
    load_stored_spec,
    prioritize_test_source,
)
from wayout.platform.config.plan_checks import (
    compute_plan_metrics,
    is_trained_task,
    with_trained_grid,
)
from wayout.platform.config.spec import Spec
from wayout.platform.config.validation import build_checked_task, build_env
from wayout.platform.evaluation.agent_loader import open_agent_file
from wayout.platform.evaluation.evaluator import Evaluator, compute_metrics, make_test_seeds
from wayout.platform.evaluation.metrics import Metrics
from wayout.platform.evaluation.report import write_report
from wayout.platform.evaluation.user_agent import (
    AgentSource,
    get_agent_name,
    is_user_agent,
    make_user_agent,
)
from wayout.platform.storage.locations import create_output_directory
from wayout.platform.storage.policies import POLICY_DIRECTORY, POLICY_FILE, read_policy


def evaluate(agent: str, spec: str | None, overrides: SpecDict, out: str | None = None) -> Metrics:
    """Returns the metrics that `wayout evaluate --json` prints.

    Args:
        agent: A run, a policy, an MLflow URI, a baseline's name, `module:Name` or an ONNX file.
        spec: The task. By default, a policy plays the one that it was trained on.
        overrides: Changes to the spec. `seed` selects the episodes.
        out: A directory for the report and its plots.
    """
    storage = create_output_directory(out, "evaluate") if out else None
    overrides = {"seed": 0} | overrides
    with nullcontext() if is_user_agent(agent) else open_agent_file(agent) as path:
        if spec is not None:
            loaded_spec = load_spec(spec, prioritize_test_source(spec, overrides))
            named_modules = loaded_spec.get_user_modules()
        elif path and path.with_name(SPEC_FILE).is_file():
            overrides = prioritize_test_source(path.with_name(SPEC_FILE), overrides)
            loaded_spec = load_stored_spec(path.with_name(SPEC_FILE), overrides)
            named_modules = find_named_modules(overrides)
        else:
            raise InputError(f"{agent} has no task of its own; name one with --spec")
        borrowed_policy = None
        with allow_modules(named_modules):
            if agent in BASELINES:
                get_baseline_class_path(agent, loaded_spec.task.variant)  # before any plan is read
                if BASELINES[agent].borrowed_attribute:
                    borrowed_policy = _read_policy_of_spec(Path(str(spec)))
            loaded_spec = prepare_evaluation_spec(loaded_spec, [path])
            loaded_agent = make_agent(agent, path, loaded_spec, borrowed_policy)
        episode_count = loaded_spec.evaluation.final_episodes
        seeds = make_test_seeds(loaded_spec.task, loaded_spec.seed, episode_count)
        evaluator = Evaluator(loaded_spec.task, min(len(seeds), loaded_agent.max_env_count))
        records = evaluator.run_episodes(loaded_agent, seeds)
        if storage:
            metrics = write_report(loaded_spec, loaded_agent, seeds, records, storage.path)
            storage.push()
            return metrics
        return compute_metrics(records) | compute_plan_metrics(loaded_spec.task)


def prepare_evaluation_spec(spec: Spec, policy_paths: Iterable[Path | None]) -> Spec:
    """Adapts the task to these policies, and validates it unless one of them trained on it."""
    spec_paths = (path.with_name(SPEC_FILE) for path in policy_paths if path)
    trained_tasks = []
    for path in filter(Path.is_file, spec_paths):
        trained_tasks.append(load_spec(path).task)
        spec.task.check_trained_wrappers(trained_tasks[-1], path.parent)
    if not isinstance(spec.task, PlanSettings):
        return spec
    task = spec.task
    if task.has_map_directory():
        # The directory may have changed since training, and with it the split of its plans.
        task = task.exclude_plans_of(trained_tasks)
    if note := task.describe_test_episodes(trained_tasks, spec.evaluation.final_episodes):
        logging.getLogger("wayout").warning(note)
    if not is_trained_task(task, trained_tasks):
        task = with_trained_grid(task, trained_tasks)
        build_checked_task(task.for_split("test")).close()
    return spec.model_copy(update={"task": task})


def _read_policy_of_spec(spec_path: Path) -> Agent | None:
    """Returns the policy of the run or policy directory that stores `spec_path`, if any."""
    paths = (spec_path.parent / name / POLICY_FILE for name in ("", POLICY_DIRECTORY))
    existing = [path for path in paths if path.is_file() and spec_path.name == SPEC_FILE]
    return read_policy(existing[0]) if existing else None


def make_agent(
    source: AgentSource, path: Path | None, spec: Spec, borrowed_policy: Agent | None = None
) -> Agent:
    """Builds an agent, and checks that it fits the test split of the spec's task.

    Args:
        source: The agent as the user named it.
        path: The policy file of `source`; None for a baseline or a user's agent.
        borrowed_policy: The policy for a baseline that borrows a part of one.
    """
    envs = build_env(spec.task.for_split("test"))
    envs.close()
    task_info, name = get_task_info(envs), get_agent_name(source)
    if task_info.action_space.shape is None:
        raise InputError(f"{name}: actions must be arrays, not {task_info.action_space}")
    agent: Agent
    if path:
        agent = read_policy(path)
    elif is_user_agent(source):
        agent = make_user_agent(source, name, task_info)
    else:
        task_info = get_task_info(unwrap_observations(envs))
        agent = make_baseline(name, task_info, borrowed_policy)
    with prefix_errors(name):
        if not spec.task.has_variable_observation_size:
            _check_space("observations", agent.observation_space, task_info.observation_space)
        _check_space("actions", agent.action_space, task_info.action_space)
        agent.set_task_info(task_info)  # may adapt the agent's observation space
        _check_space("observations", agent.observation_space, task_info.observation_space)
    return agent


def _check_space(kind: str, agent_space: Space, task_space: Space) -> None:
    if agent_space != task_space:
        raise InputError(
            f"its {kind} are {_format_space(agent_space)}, and this task's are "
            f"{_format_space(task_space)}"
        )


def _format_space(space: Space) -> str:
    text = str(space)
    return text if len(text) < 200 else f"a {type(space).__name__} of the shape {space.shape}"
