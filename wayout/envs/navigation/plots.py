"""The plots of a navigation evaluation and comparison. They replay only a few episodes."""

from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, to_hex
from matplotlib.patches import Circle

from wayout.envs.core.plot_context import EpisodeRecord, PlotContext
from wayout.envs.core.plotting import configure_plan_axes, draw_cells, open_figure
from wayout.envs.core.rendering import PALETTE, Color
from wayout.envs.maps.floor_plan import UNKNOWN
from wayout.envs.navigation import rendering
from wayout.envs.navigation.animation import (
    MAX_PANELS,
    OUTCOME_STYLES,
    Panel,
    get_stride,
    write_animation,
)
from wayout.envs.navigation.collision import PERSON_RADIUS
from wayout.envs.navigation.config import NavigationSettings
from wayout.envs.navigation.replays import Replay, Snapshot, get_outcome, replay_episodes

ROUTE_COUNT, ROUTE_COLUMNS = 8, 4
# By outcome, in the order in which they fill the other panels: the panels that are reserved for it.
RESERVED_PANELS = {"collided": 0, "timeout": 1, "success": 2}
MAX_COMPARISON_REPLAYS = 3

type Context = PlotContext[NavigationSettings]


def draw_episode_plots(context: Context) -> None:
    """Writes routes.png, and episode.gif of the longest successful route in it."""
    replays = draw_routes(context)
    index, replay = max(
        replays.items(),
        key=lambda item: (item[1].record["success"], np.ptp(item[1].positions, axis=0).sum()),
    )
    subtitle = f"the agent {_describe_success_rate(context.records)}"
    panel = Panel(f"Episode {index + 1:,}", subtitle, replay)
    period = 1 / context.task.robot.control_rate
    write_animation([panel], period, "", context.output_directory / "episode.gif")


def draw_routes(context: Context) -> dict[int, Replay]:
    """Writes routes.png, and returns its episodes by their index into `context.seeds`."""
    outcomes = [get_outcome(record) for record in context.records]
    indices = select_route_episodes(outcomes)
    strides = [get_stride(context.records[index]["length"]) for index in indices]
    runner = context.make_runner(context.task, min(len(indices), context.agent.max_env_count))
    episodes = replay_episodes(runner, context.agent, context.seeds[indices], strides)
    replays, counts = dict(zip(indices, episodes, strict=True)), Counter(outcomes)
    totals = ", ".join(f"{counts[key]:,} {label}" for key, (label, _) in OUTCOME_STYLES.items())
    title = f"Routes of {len(indices)} episodes. Of all {len(outcomes):,}: {totals}"
    _draw_route_panels(replays, title, context.output_directory / "routes.png")
    return replays


def select_route_episodes(outcomes: list[str]) -> list[int]:
    """Returns the episodes to draw, successes first. Failures are oversampled, as they are rare."""
    indices = {key: [i for i, each in enumerate(outcomes) if each == key] for key in OUTCOME_STYLES}
    by_priority = [i for key, count in RESERVED_PANELS.items() for i in indices[key][:count]]
    by_priority += [index for key in RESERVED_PANELS for index in indices[key]]
    selected = list(dict.fromkeys(by_priority))[:ROUTE_COUNT]
    return [index for key in OUTCOME_STYLES for index in indices[key] if index in selected]


def _draw_route_panels(replays: dict[int, Replay], title: str, path: Path) -> None:
    row_count, column_count = -(-len(replays) // ROUTE_COLUMNS), min(len(replays), ROUTE_COLUMNS)
    with open_figure(path, max(3.3 * column_count, 7), 3.4 * row_count + 0.7) as figure:
        legend_handles: dict[str, Artist] = {}
        for number, (index, replay) in enumerate(replays.items(), start=1):
            axes = figure.add_subplot(row_count, column_count, number)
            _draw_route(axes, replay, f"{index + 1:,}")
            handles, labels = axes.get_legend_handles_labels()
            legend_handles |= dict(zip(labels, handles, strict=True))
        figure.legend(handles=legend_handles.values(), loc="outside lower center", ncols=7)
        figure.suptitle(title)


def _draw_route(axes: Axes, replay: Replay, name: str) -> None:
    """Draws the route, and the robot and the people at its end."""
    (plan, boxes, goal, _), outcome = replay.scenery, get_outcome(replay.record)
    view, last_snapshot = rendering.fit_view(replay.scenery, replay.positions), replay.snapshots[-1]
    colors = {"cmap": ListedColormap(PALETTE / 255), "vmin": 0, "vmax": len(PALETTE) - 1}
    draw_cells(axes, plan, plan.cells, view.get_cell_bounds(plan), **colors)
    axes.set_facecolor(PALETTE[UNKNOWN] / 255)
    if len(boxes):
        corners, color = list(plan.from_grid(boxes)), _to_hex(rendering.BOX)
        axes.add_collection(PolyCollection(corners, color=color, lw=0.5, label="unmapped box"))
    _draw_people(axes, replay, last_snapshot)
    route, color = plan.from_grid(replay.positions), _to_hex(rendering.ROBOT)
    axes.plot(*route.T, color=color, lw=1.4, label="route")
    axes.plot(*route[0], "o", color=color, markerfacecolor="white", label="start")
    goal_color = _to_hex(rendering.GOAL)
    axes.plot(*plan.from_grid(goal), "*", ms=12, mec="white", color=goal_color, label="goal")
    label, outcome_color = OUTCOME_STYLES[outcome]
    if outcome == "collided":
        color = _to_hex(outcome_color)
        axes.plot(*route[-1], "o", ms=22, mfc="none", mew=1.8, color=color, label="collision")
    axes.fill(*plan.from_grid(last_snapshot.footprint).T, color=color, lw=0, zorder=3)
    bounds = view.corner, view.corner + view.side
    configure_plan_axes(axes, plan, f"{name}: {label} at {replay.record['seconds']:.1f} s", bounds)
    axes.title.set_color(_to_hex(outcome_color))


def _draw_people(axes: Axes, replay: Replay, snapshot: Snapshot) -> None:
    plan, color = replay.scenery.plan, _to_hex(rendering.PERSON)
    centers = plan.from_grid(snapshot.people)
    tails = plan.from_grid(snapshot.people - rendering.TAIL_SECONDS * snapshot.people_velocities)
    axes.add_collection(LineCollection(list(np.stack([centers, tails], 1)), color=color, lw=1))
    metres_per_unit = 1.0 if plan.origin else plan.cell_size * plan.subdivision
    for center in centers:
        radius = PERSON_RADIUS / metres_per_unit
        axes.add_patch(Circle(center, radius, color=color, lw=0, label="person, at the end"))


def _to_hex(color: Color) -> str:
    return to_hex(tuple(np.divide(color, 255)))


def _describe_success_rate(records: list[EpisodeRecord]) -> str:
    success_count = sum(record["success"] for record in records)
    return f"succeeds in {success_count:,.0f} of {len(records):,} episodes"


def draw_comparison(contexts: dict[str, Context]) -> None:
    """Writes side_by_side.gif, in which the first few agents play one episode."""
    contexts = dict(list(contexts.items())[:MAX_PANELS])
    first, records = next(iter(contexts.values())), [item.records for item in contexts.values()]
    runner = first.make_runner(first.task, 1)
    for index in rank_comparison_episodes(records)[:MAX_COMPARISON_REPLAYS]:
        seeds, strides = (
            first.seeds[[index]],
            [get_stride(max(r[index]["length"] for r in records))],
        )
        replays = [
            replay_episodes(runner, context.agent, seeds, strides)[0]
            for context in contexts.values()
        ]
        outcomes = [get_outcome(replay.record) for replay in replays]
        if outcomes == [get_outcome(agent_records[index]) for agent_records in records]:
            break  # a stochastic agent's replay may end otherwise
    panels = [
        Panel(name, _describe_success_rate(context.records), replay)
        for (name, context), replay in zip(contexts.items(), replays, strict=True)
    ]
    caption = f"Episode {index + 1:,} of {len(first.seeds):,}"
    caption += ", selected because its outcomes differ" if len(set(outcomes)) > 1 else ""
    period = 1 / first.task.robot.control_rate
    write_animation(panels, period, caption, first.output_directory / "side_by_side.gif")


def rank_comparison_episodes(records: list[list[EpisodeRecord]]) -> list[int]:
    """Orders the episodes of `records` [agent][episode] by how well they illustrate the result.

    First come those in which the most successful agent succeeds and the most others fail. Among
    them, those come first in which all agents run for a similar time, so that no panel is idle.
    """
    successes, lengths = (
        np.array([[record[key] for record in agent_records] for agent_records in records])
        for key in ("success", "length")
    )
    best_successes = successes[successes.sum(1).argmax()]
    return np.lexsort((lengths.max(0) / lengths.min(0), successes.sum(0), -best_successes)).tolist()
