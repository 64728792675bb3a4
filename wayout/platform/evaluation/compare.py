"""`wayout compare`: several agents on the same episodes."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from wayout.algos.baselines.registry import BASELINES
from wayout.algos.core.agent import Agent
from wayout.common.errors import InputError
from wayout.common.imports import allow_modules
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.core.plot_context import PlotContext, load_episode_plots
from wayout.platform.config.loader import (
    SPEC_FILE,
    SPEC_FILES,
    Overrides,
    SpecSource,
    flatten_dict,
    load_spec,
    parse_overrides,
    prioritize_test_source,
    store_spec,
)
from wayout.platform.config.plan_checks import compute_plan_metrics
from wayout.platform.config.spec import Spec
from wayout.platform.evaluation.agent_loader import open_agent_file
from wayout.platform.evaluation.command import make_agent, prepare_evaluation_spec
from wayout.platform.evaluation.comparison_table import (
    EPISODES_FILE,
    SUMMARY_FILE,
    TABLE_FILE,
    AgentGroup,
    format_comparison_rows,
    get_agent_metrics,
    summarize_groups,
    write_comparison,
)
from wayout.platform.evaluation.evaluator import Evaluator, make_test_seeds
from wayout.platform.evaluation.report import PLOT_DIRECTORY
from wayout.platform.evaluation.user_agent import AgentSource, get_agent_name, is_user_agent
from wayout.platform.storage.metrics_log import make_metrics_row
from wayout.platform.storage.tables import format_markdown_table
from wayout.platform.tracking.provenance import get_plan_tags
from wayout.platform.tracking.session import Session
from wayout.platform.tracking.store import NOTE_TAG

ARTIFACTS = [*SPEC_FILES, TABLE_FILE, SUMMARY_FILE, EPISODES_FILE, PLOT_DIRECTORY]
TIMED_EPISODE_COUNT, TIMING_SECONDS = 20, 2.0


def compare(
    spec: SpecSource,
    agents: Sequence[AgentSource],
    overrides: Overrides = (),
    *,
    map: str | os.PathLike | None = None,
    exits: Any = None,
    seed: int | None = None,
    out: str | os.PathLike | None = None,
    allow_imports: Iterable[str] = (),
) -> dict[str, Any]:
    """Scores `agents` on the same episodes, and returns what `wayout compare --json` prints.

    Args:
        spec: The task: a preset, a YAML file or a mapping.
        agents: Runs, policies, MLflow URIs, baselines' names, `module:Name`, ONNX files, classes
            built as `Name(observation_space, action_space)`, or objects. A class or object has
            `reset()` and `act(observation)`.
        overrides: Changes to the spec, as `KEY=VALUE` strings or a mapping.
        seed: Selects the episodes.
        out: The output directory.
        allow_imports: Modules that the stored policies may import.
    """
    changes = {"seed": 0} | parse_overrides(overrides, map, exits, seed)
    loaded_spec = load_spec(spec, prioritize_test_source(spec, changes))
    session = Session.create(
        "comparison", f"compare {loaded_spec.name}", loaded_spec, out, ARTIFACTS
    )
    sources = _name_sources(agents)
    with allow_modules(allow_imports), allow_modules(loaded_spec.get_user_modules()):
        loaded_spec, groups = _create_groups(sources, loaded_spec)
    with session:
        _evaluate_groups(groups, loaded_spec)
        params = flatten_dict({"task": loaded_spec.to_dict()["task"]})
        params |= {"agents": list(sources), "seed": loaded_spec.seed}
        with session.start(loaded_spec, params, partial(store_spec, loaded_spec)) as tags:
            rows = summarize_groups(groups)
            write_comparison(groups, rows, session.storage.path)
            _draw_task_plots(groups, loaded_spec, session.storage.path / PLOT_DIRECTORY)
            tags[NOTE_TAG] = format_markdown_table(format_comparison_rows(rows))
            plan_metrics = compute_plan_metrics(loaded_spec.task)
            metrics = get_agent_metrics(rows) | plan_metrics
            session.tracker.log_metrics(session.metadata.uid, [make_metrics_row(0, metrics)])
            result = {"episodes": loaded_spec.evaluation.final_episodes, "agents": rows}
            session.metadata.result = result | plan_metrics
    return session.get_result()


def _name_sources(agents: Sequence[AgentSource]) -> dict[str, AgentSource]:
    """Returns `agents` by unique name. Objects of one class are numbered from the second."""
    if isinstance(agents, str) or not isinstance(agents, Iterable):
        raise InputError(f"agents must be a list, not {agents!r}")
    agents = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in agents]
    identities = {item if isinstance(item, str) else id(item) for item in agents}
    if not agents or len(identities) < len(agents):
        raise InputError("name each agent once, and at least one")
    sources: dict[str, AgentSource] = {}
    for source in agents:
        name, number = get_agent_name(source), 1
        while not isinstance(source, str) and (name in sources or name in identities):
            number += 1
            name = f"{get_agent_name(source)} {number}"
        sources[name] = source
    return sources


def _create_groups(sources: dict[str, AgentSource], spec: Spec) -> tuple[Spec, list[AgentGroup]]:
    """Returns the spec adapted to the policies, and the agents grouped by how they trained."""
    groups: dict[str, AgentGroup] = {}
    training_seeds: dict[str, set[int]] = defaultdict(set)
    with ExitStack() as stack:
        paths = {
            name: None if is_user_agent(source) else stack.enter_context(open_agent_file(name))
            for name, source in sources.items()
        }
        spec = prepare_evaluation_spec(spec, paths.values())
        for name, path in paths.items():
            key = group_name = name
            if path and path.with_name(SPEC_FILE).is_file():
                key, group_name, seed = _identify_training(path.with_name(SPEC_FILE))
                if seed in training_seeds[key]:
                    raise InputError(f"{name}: has the spec and seed of another, so adds nothing")
                training_seeds[key].add(seed)
            entry = BASELINES.get(name) if isinstance(sources[name], str) else None
            group = groups.setdefault(key, AgentGroup(group_name, bool(entry and entry.is_oracle)))
            if not (entry and entry.borrowed_attribute):
                group.agents[name] = make_agent(sources[name], path, spec)
    built_groups = [group for group in groups.values() if group.agents]
    for group in groups.values():
        if not group.agents:
            group.agents = _make_borrowing_baselines(group.name, built_groups, spec)
    names = [group.name for group in groups.values()]
    for group in groups.values():
        if names.count(group.name) > 1:
            group.name = next(iter(group.agents))
    return spec, list(groups.values())


def _make_borrowing_baselines(name: str, groups: list[AgentGroup], spec: Spec) -> dict[str, Agent]:
    """Builds the baseline `name` once for each policy of the first group it can borrow from."""
    for group in groups:
        if BASELINES[name].can_borrow_from(group.first_agent):
            return {
                f"{name}, {policy_name}": make_agent(name, None, spec, policy)
                for policy_name, policy in group.agents.items()
            }
    return {name: make_agent(name, None, spec)}  # raises, and explains what it borrows


def _identify_training(spec_path: Path) -> tuple[str, str, int]:
    """Returns a key that is equal for runs that differ only in seed, their name, and the seed."""
    spec = load_spec(spec_path)
    content = spec.to_dict()
    for key in ("map", *spec.task.test_file_keys):
        content["task"].pop(key, None)
    settings = [content[key] for key in ("task", "algorithm", "stop")]
    runner_count = 1 if spec.resources.runners == "auto" else max(spec.resources.runners, 1)
    validation = spec.evaluation.model_dump(exclude={"final_episodes"})
    settings += [runner_count, validation, spec.init_from and spec.init_from.sha256]
    return json.dumps([settings, get_plan_tags(spec.task)]), spec.name, spec.seed


def _evaluate_groups(groups: list[AgentGroup], spec: Spec) -> None:
    """Sets each group's `records` and `decision_milliseconds`."""
    from wayout.algos.nn.networks import use_torch_threads

    seeds = make_test_seeds(spec.task, spec.seed, spec.evaluation.final_episodes)
    get_evaluator = cache(partial(Evaluator, spec.task))
    with use_torch_threads():
        for group in groups:
            evaluator = get_evaluator(min(len(seeds), group.first_agent.max_env_count))
            group.records = [
                evaluator.run_episodes(agent, seeds) for agent in group.agents.values()
            ]
        records = [record for group in groups for record in chain(*group.records)]
        if any("success" in record for record in records):  # some envs flag only successes
            for record in records:
                record.setdefault("success", 0.0)
        for group in groups:
            group.decision_milliseconds = _time_decisions(
                group.first_agent, get_evaluator(1), seeds
            )


def _draw_task_plots(groups: list[AgentGroup], spec: Spec, directory: Path) -> None:
    """Draws the task's own comparison, if it has one, of the first agent in each group."""
    from wayout.algos.nn.networks import use_torch_threads

    if isinstance(task := spec.task, PlanSettings) and (task_plots := load_episode_plots(task)):
        seeds = make_test_seeds(task, spec.seed, spec.evaluation.final_episodes)
        contexts = {
            group.name: PlotContext(
                task, group.first_agent, seeds, group.records[0], directory, Evaluator
            )
            for group in groups
        }
        with use_torch_threads():
            task_plots.draw_comparison(contexts)


def _time_decisions(agent: Agent, evaluator: Evaluator, seeds: np.ndarray) -> list[float]:
    """Returns the mean milliseconds per decision of a few episodes, at a batch size of 1."""
    means, start_time = [], time.monotonic()
    for seed in seeds[:TIMED_EPISODE_COUNT]:
        evaluator.decision_seconds, evaluator.decision_count = 0.0, 0
        evaluator.run_episodes(agent, seed[None])
        means.append(1000 * evaluator.decision_seconds / evaluator.decision_count)
        if len(means) > 3 and time.monotonic() - start_time > TIMING_SECONDS:
            break
    return means[1:] or means  # the first may include compilation
