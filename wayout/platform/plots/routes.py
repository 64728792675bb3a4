"""The pictures of `wayout route` and `wayout rescue`."""

from pathlib import Path
from typing import Any

import numpy as np

from wayout.envs.core.plotting import BLUE, RED, open_plan_figure
from wayout.envs.maps.floor_plan import FloorPlan
from wayout.envs.maps.regions import Point


def draw_route(
    plan: FloorPlan, agent_name: str, start: Point, goal: Point, result: dict[str, Any], path: Path
) -> None:
    """Draws `result`, which has the keys of `wayout route --json`."""
    unit = "cells" if plan.origin is None else "m"
    outcome = (
        f"{result['length']:.2f} {unit}" if result["success"] else f"FAILED, {result['outcome']}"
    )
    with open_plan_figure(plan, path, f"{Path(agent_name).name}: {outcome}") as axes:
        color = BLUE if result["success"] else RED
        axes.plot(*np.reshape(result["waypoints"], (-1, 2)).T, color=color, label="route")
        axes.plot(*start, "o", color=color, markerfacecolor="white", label="from")
        axes.plot(*goal, "*", color="#1a7f3c", markersize=12, label="to")


def draw_report(
    plan: FloorPlan, trajectory: np.ndarray, report: dict[str, Any], path: Path
) -> None:
    """Draws the result of `wayout rescue` over `trajectory`, the robot's grid points."""
    with open_plan_figure(plan, path, report["summary"]) as axes:
        axes.plot(*plan.from_grid(trajectory).T, color="0.6", lw=1, label="the robot's search")
        for index, fire in enumerate(report["fires"]):
            route_label, fire_label = (None, None) if index else ("route to the fire", "fire")
            axes.plot(*np.transpose(fire["route"]), "--", color=RED, label=route_label, zorder=3)
            axes.plot(*fire["position"], "^", color=RED, ms=13, mec="white", label=fire_label)
        for index, candidate in enumerate(report["possible"]):
            label = None if index else "may be a person"
            axes.plot(*candidate["position"], "o", color="white", ms=13, mec="k", label=label)
        if report["found"]:
            axes.plot(*np.transpose(report["route"]), color=BLUE, lw=4, label="route to the person")
            axes.plot(*report["position"], "o", color="#f5be3c", ms=13, mec="k", label="person")
