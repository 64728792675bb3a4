"""`wayout route`: the route between two points, from a planner or a trained policy."""

from pathlib import Path
from typing import Any

from wayout.algos.baselines.registry import BASELINES
from wayout.common.atomic import write_atomically
from wayout.common.config import NonNegativeFloat, Number, Settings
from wayout.common.errors import InputError, prefix_errors
from wayout.common.strict_json import format_json
from wayout.envs.maps.floor_plan import FloorPlan
from wayout.envs.maps.readers import MapYaw, read_plan
from wayout.envs.maps.readers.scenarios import read_scenario
from wayout.envs.maps.regions import Point
from wayout.platform.config.loader import SPEC_FILE
from wayout.platform.evaluation.agent_loader import open_agent_file
from wayout.platform.inference.agent_router import AgentRouter
from wayout.platform.inference.router import ARRIVED, PlannerRouter, Router
from wayout.platform.storage.locations import create_output_directory

ROUTE_FILE, ROUTE_PICTURE = "route.json", "route.png"


class RouteQuery(Settings):
    """The options of `wayout route`. The map's units are metres on a ROS map, and else cells."""

    map: Path
    """The floor plan file."""
    start: Point | None = None
    """The X,Y of `--from`, in the map's units."""
    goal: Point | None = None
    """The X,Y of `--to`, in the map's units."""
    scen: Path | None = None
    """A Moving AI scenario file, whose start and goal pairs replace `start` and `goal`."""
    agent: str = "astar"
    """A baseline's name, or a trained policy."""
    diagonal: bool = False
    """Whether a move can reach 8 neighbors rather than 4."""
    radius: NonNegativeFloat | None = None
    """The robot's radius, in the map's units. The default is 0, or a policy's training radius."""
    heading: Number = 0.0
    """The initial heading of a steered robot. Unit: degrees."""
    map_yaw: MapYaw | None = None
    """Whether a ROS map's yaw rotates it. The default is `apply`, or a policy's training value."""


def route(query: RouteQuery, out: str | None) -> dict[str, Any]:
    """Returns what `wayout route --json` prints, and writes it to the directory `out`.

    Lengths are in the map's units, and None for a failed route.
    """
    if (query.start is None, query.goal is None) != (query.scen is not None,) * 2:
        raise InputError("give --from and --to, or else --scen")
    storage = create_output_directory(out, "route")
    with open_agent_file(query.agent) as policy_path:
        router = _make_router(query, policy_path)
        plan = read_plan(query.map, query.map_yaw or router.default_map_yaw)
        if query.scen:
            pairs = read_scenario(query.scen, plan)
            result: dict[str, Any] = {"lengths": router.compute_lengths(plan, pairs)}
            if out is None:
                return result
        else:
            result = _find_and_draw_route(router, plan, query, storage.path / ROUTE_PICTURE)
            result["picture"] = f"{storage.location}/{ROUTE_PICTURE}"
    write_atomically(storage.path / ROUTE_FILE, format_json(result))
    storage.push()
    return result


def _make_router(query: RouteQuery, policy_path: Path | None) -> Router:
    if policy_path:
        return AgentRouter(query, policy_path.with_name(SPEC_FILE), policy_path)
    baseline = BASELINES[query.agent]
    if baseline.route_heuristic is None:
        return AgentRouter(query, baseline.route_presets[query.diagonal], None)
    return PlannerRouter(query.radius or 0.0, query.diagonal, baseline.route_heuristic)


def _find_and_draw_route(
    router: Router, plan: FloorPlan, query: RouteQuery, picture_path: Path
) -> dict[str, Any]:
    assert query.start is not None and query.goal is not None
    with prefix_errors(query.map):
        start_cell = plan.get_open_cell(query.start, "--from")
        goal_cell = plan.get_open_cell(query.goal, "--to")
    found = router.find_route(plan, start_cell, goal_cell)
    result = {
        "success": found.outcome == ARRIVED,
        "outcome": found.outcome,
        "length": found.length,
        "waypoints": found.waypoints.round(6).tolist(),
    }
    from wayout.platform.plots.routes import draw_route

    draw_route(found.plan, query.agent, query.start, query.goal, result, picture_path)
    return result
