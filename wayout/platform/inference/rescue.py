"""`wayout rescue`: one simulated mission, and its report for the rescue crew."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from gymnasium.vector import VectorEnv

from wayout.algos.rescue.directions import cells_to_points, format_point
from wayout.common.atomic import write_atomically
from wayout.common.errors import InputError, prefix_errors
from wayout.common.imports import allow_modules
from wayout.common.strict_json import format_json
from wayout.envs.core.base_env import BaseVectorEnv
from wayout.envs.core.batches import select_observations
from wayout.envs.fire_rescue.config import FireSettings
from wayout.envs.maps.floor_plan import VICTIM
from wayout.platform.config.loader import SPEC_FILE, load_stored_spec
from wayout.platform.config.plan_checks import with_trained_grid
from wayout.platform.config.spec import Spec
from wayout.platform.evaluation.agent_loader import open_policy_file
from wayout.platform.evaluation.command import make_agent
from wayout.platform.evaluation.evaluator import Evaluator, make_episode_seeds
from wayout.platform.storage.locations import create_output_directory

if TYPE_CHECKING:
    from wayout.algos.rescue.mission_log import MissionLog
    from wayout.algos.rescue.policy import RescuePolicy
    from wayout.envs.fire_rescue.env import FireRescueVectorEnv

OUTPUT_FILES = {"text": "report.txt", "picture": "report.png", "animation": "mission.gif"}
REPORT_FILE = "report.json"

type Victim = str | tuple[float, float] | list[float]


def rescue(
    run: str,
    *,
    victim: Victim | None = None,
    smoke: str | float | None = None,
    seed: int = 0,
    out: str | None = None,
    allow_imports: Iterable[str] = (),
) -> dict[str, Any]:
    """Simulates one mission, and returns what `wayout rescue --json` prints.

    Args:
        run: A run of the `rescue` algorithm, or its MLflow URI.
        victim: An X,Y, "random" or "none". The default is the plan's V, or else "random". The
            policy does not see it.
        smoke: Overrides the run's `task.smoke`.
        seed: Determines the lighting, the objects, the fire and a random victim.
        out: The output directory. The default is a new one under `runs/`.
        allow_imports: The users' modules that the run may import, such as its `task.wrappers`.
    """
    storage = create_output_directory(out, "rescue")
    with allow_modules(allow_imports), open_policy_file(run) as policy_path:
        stored_spec = load_stored_spec(policy_path.with_name(SPEC_FILE))
        spec = _make_mission_spec(stored_spec, run, victim, smoke, seed)
        policy, evaluator = make_agent(str(run), policy_path, spec), Evaluator(spec.task, 1)
    base_env = cast("FireRescueVectorEnv", evaluator.envs.unwrapped)
    plan, (episode_seed,) = base_env.plan, make_episode_seeds(spec.seed, 1).tolist()
    with prefix_errors(run):
        mission = cast("RescuePolicy", policy).start_mission(plan, base_env.entrance)
    report, trajectory = _run_mission(evaluator.envs, mission, episode_seed)
    report |= {key: f"{storage.location}/{name}" for key, name in OUTPUT_FILES.items()}

    from wayout.platform.plots.animation import write_animation
    from wayout.platform.plots.routes import draw_report

    paths = {key: storage.path / name for key, name in OUTPUT_FILES.items()}
    write_atomically(storage.path / REPORT_FILE, format_json(report))
    write_atomically(paths["text"], format_report(report) + "\n")
    draw_report(plan, trajectory, report, paths["picture"])
    write_animation(evaluator, policy, episode_seed, len(trajectory), paths["animation"])
    storage.push()
    return report


def _make_mission_spec(
    spec: Spec, run: str, victim: Victim | None, smoke: str | float | None, seed: int
) -> Spec:
    if not spec.algorithm.supports_missions:
        raise InputError(
            f"{run}: is a {spec.algorithm.name} run on the {spec.task.name} task, which has no "
            "detector; a rescue needs a run of `wayout train fire`"
        )
    trained_task = cast(FireSettings, spec.task)
    if victim is None:
        plan = trained_task.read_map()
        marked_points = cells_to_points(plan, np.argwhere(plan.cells == VICTIM))
        victim = marked_points[0] if len(marked_points) == 1 else "random"
    overrides = {"victim": victim, "smoke": trained_task.smoke if smoke is None else smoke}
    task = FireSettings.parse(trained_task.model_dump() | overrides, "")
    task = with_trained_grid(task, [trained_task])
    with prefix_errors(run):
        task.fit_plan(task.read_map())  # validates the victim's position
    return Spec.parse(spec.to_dict() | {"task": task.model_dump(), "seed": seed}, "")


def _run_mission(
    envs: VectorEnv, mission: MissionLog, seed: int
) -> tuple[dict[str, Any], np.ndarray]:
    """Returns the mission's report with the key `truth` added, and the robot's grid points."""
    base_env, is_done = cast(BaseVectorEnv, envs.unwrapped), False
    observations, _ = envs.reset(seed=seed)
    trajectory = [base_env.get_poses()[0, :2]]
    while not is_done:
        action = mission.act(select_observations(observations, 0))
        observations, _, terminated, truncated, info = envs.step(np.array([action]))
        is_done = terminated[0] or truncated[0]
        trajectory.append(base_env.get_poses()[0, :2])
    victims = cells_to_points(base_env.plan, base_env.get_targets(0)[:, ::-1] - 0.5)
    truth = {"position": next(iter(victims), None), "is_right": bool(info["is_success"][0])}
    return mission.get_report() | {"truth": truth}, np.array(trajectory)


def format_report(report: dict[str, Any]) -> str:
    """Formats the result of `rescue` as the text of report.txt."""
    lines = [report["summary"]]
    if report["found"]:
        lines += _format_route("The route from the exit, {length:g} m:", report)
    elif unseen_count := report["unseen_cells"]:
        lines.append(f"Cells that look free, and that it could not search: {unseen_count:,}.")
    for key, heading in (
        ("possible", "Somebody may be at {position}, {length:g} m from the exit:"),
        ("fires", "Fire sighted at {position}. The route to it, {length:g} m:"),
    ):
        for target in report[key]:
            lines += ["", *_format_route(heading, target)]
    if not report["truth"]["is_right"]:
        position = report["truth"]["position"]
        truth = f"the person is at {format_point(position)}" if position else "nobody is there"
        lines += ["", f"In this simulation {truth}, so the mission FAILED."]
    return "\n".join(lines)


def _format_route(heading: str, target: dict[str, Any]) -> list[str]:
    """Returns `heading`, with its `position` and `length` filled in, and numbered directions."""
    heading = heading.format(position=format_point(target["position"]), length=target["length"])
    return [heading, *(f"{n:3}. {line}" for n, line in enumerate(target["directions"], start=1))]
