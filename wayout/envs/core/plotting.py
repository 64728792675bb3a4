"""Figure and floor plan helpers that all plots share.

Importing this module imports matplotlib, so only plot modules import it at their top.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Circle, Patch
from matplotlib.ticker import LogFormatter, MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from wayout.common.atomic import atomic_replace
from wayout.envs.core.rendering import PALETTE, get_known_bounds
from wayout.envs.maps import floor_plan
from wayout.envs.maps.floor_plan import EXIT, FloorPlan
from wayout.envs.maps.reachability import Reachability
from wayout.envs.maps.readers.images import PLOT_METADATA
from wayout.envs.maps.transforms import inflate_obstacles

BLUE, RED, ORANGE = "#1f66c9", "#c3121c", "#e08a00"
CLEARANCE_COLOR, UNREACHABLE_COLOR = "#f3dfa2", "#c45ad0"
RC_PARAMS = {
    "text.parse_math": False,  # agent and file names may contain dollar signs
    "font.size": 9,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "grid.alpha": 0.25,
}
CELL_LABELS = {
    floor_plan.EXIT: "exit",
    floor_plan.DANGER: "danger",
    floor_plan.START: "start",
    floor_plan.VICTIM: "person",
    floor_plan.HIDDEN_WALL: "looks free",
    floor_plan.UNKNOWN: "unknown",
}
MAX_PLAN_INCHES = 8.0
TASK_PLAN_TITLE = "The plan as the task sees it"


@contextmanager
def open_figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yields a figure of `width` x `height` inches, and saves it to `path` as a PNG on exit."""
    with matplotlib.rc_context(RC_PARAMS):  # type: ignore[arg-type]
        figure = Figure((width, height), dpi=110, layout="constrained")
        yield figure
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if axis.get_scale() == "log":  # the default labels need mathtext, which is disabled
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
        with atomic_replace(path) as temporary_path:
            figure.savefig(temporary_path, format="png", metadata=PLOT_METADATA)


def draw_cells(
    axes: Axes,
    plan: FloorPlan,
    values: np.ndarray,
    bounds: tuple[slice, slice] | None = None,
    **style: Any,
) -> AxesImage:
    """Draws an image in the plan's X,Y frame.

    Args:
        values: Shape (k * plan.height, k * plan.width[, 3]), for k pixels per cell.
        bounds: The rows and columns to draw; by default those that are known.
        style: Keyword arguments of `Axes.imshow`.
    """
    (rows, columns), scale = bounds or get_known_bounds(plan), len(values) // plan.height
    origin, next_column, next_row = plan.from_grid([(0, 0), (1, 0), (0, 1)])
    grid_to_plan = Affine2D.from_values(*(next_column - origin), *(next_row - origin), *origin)
    return axes.imshow(
        values[tuple(slice(part.start * scale, part.stop * scale) for part in (rows, columns))],
        extent=(columns.start, columns.stop, rows.stop, rows.start),
        transform=grid_to_plan + axes.transData,
        **style,
    )


def _get_axis_limits(
    plan: FloorPlan, box: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    if box is None:
        rows, columns = get_known_bounds(plan)
        box = (columns.start, rows.start), (columns.stop, rows.stop)
    corners = plan.from_grid(list(product(*np.transpose(box))))
    return corners.min(0), corners.max(0)


def configure_plan_axes(
    axes: Axes, plan: FloorPlan, title: str, box: ArrayLike | None = None
) -> None:
    """Sets the limits, labels and ticks, so that the axes show the X,Y that commands take.

    `box` holds two opposite corners of the area to show, as grid points. By default it is the
    known area.
    """
    low, high = _get_axis_limits(plan, box)
    is_metric = plan.origin is not None
    axes.set(
        title=title,
        xlim=(low[0], high[0]),
        ylim=(low[1], high[1]) if is_metric else (high[1], low[1]),
        xlabel="X (m, map frame)" if is_metric else "X (column)",
        ylabel="Y (m, map frame)" if is_metric else "Y (row)",
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=not is_metric))


@contextmanager
def open_plan_figure(plan: FloorPlan, path: Path, title: str) -> Iterator[Axes]:
    """Yields axes that show `plan`, and saves them on exit. Labeled artists join the legend."""
    low, high = _get_axis_limits(plan)
    width, height = np.maximum((high - low) * MAX_PLAN_INCHES / (high - low).max(), (4.5, 1.5))
    with open_figure(path, width + 0.8, height + 1.1) as figure:
        axes = figure.subplots()
        draw_cells(axes, plan, PALETTE[plan.cells])
        yield axes
        configure_plan_axes(axes, plan, title)
        cell_counts = np.bincount(plan.cells.ravel(), minlength=len(PALETTE))
        handles = axes.get_legend_handles_labels()[0] + [
            Patch(color=PALETTE[cell_type] / 255, label=label)
            for cell_type, label in CELL_LABELS.items()
            if cell_counts[cell_type]
        ]
        if handles:
            column_count = 5 if width > 6 and len(handles) == 5 else 4
            figure.legend(handles=handles, loc="outside lower center", ncols=column_count)
            # With a fixed aspect ratio, a single layout pass can clip the title.
            ConstrainedLayoutEngine().execute(figure)


def draw_trajectory(axes: Axes, trajectory: np.ndarray, goal: np.ndarray) -> None:
    """Draws X,Y points of shape (n, 2), with a circle at the first and a star at `goal`."""
    axes.plot(*trajectory.T, ".-", color=BLUE, lw=1.2, markersize=3)
    axes.plot(*trajectory[0], "o", color=BLUE, markerfacecolor="white")
    axes.plot(*goal, "*", color=RED, markersize=11, markeredgecolor="white")


def draw_plan(plan: FloorPlan, path: Path, title: str) -> None:
    with open_plan_figure(plan, path, title) as axes:
        axes.grid(True)


def draw_task_plan(plan: FloorPlan, radius: float, path: Path) -> None:
    """Draws a grid task's plan, with the clearance that a robot of `radius` metres needs."""
    with open_plan_figure(plan, path, TASK_PLAN_TITLE) as axes:
        is_open = inflate_obstacles(plan, radius, False).cells <= EXIT
        _draw_robot(axes, plan, radius, is_open, is_open)
        axes.grid(True)


def draw_reachability(reachability: Reachability, path: Path) -> None:
    """Draws the plan with the robot's clearance, and the area that cannot reach an exit."""
    plan, fraction = reachability.plan, reachability.unreachable_fraction
    title = f"{TASK_PLAN_TITLE}: cells of {plan.cell_size:g} m, {fraction:.1%} unreachable"
    with open_plan_figure(plan, path, title) as axes:
        _draw_robot(
            axes, plan, reachability.radius, reachability.is_open, reachability.is_reachable
        )
        _draw_mask(axes, plan, reachability.is_unreachable, UNREACHABLE_COLOR, "unreachable")
        axes.grid(True)


def _draw_robot(
    axes: Axes, plan: FloorPlan, radius: float, is_open: np.ndarray, is_reachable: np.ndarray
) -> None:
    """Shades the free cells that the robot's center cannot occupy, and draws the robot to scale."""
    from scipy import ndimage

    if not radius:
        return
    _draw_mask(axes, plan, (plan.cells <= EXIT) & ~is_open, CLEARANCE_COLOR, "clearance")
    is_floor = np.pad(is_reachable & (plan.cells != EXIT), 1)
    wall_distances = ndimage.distance_transform_cdt(is_floor)[1:-1, 1:-1]
    x, y = plan.get_cell_centers(np.unravel_index(wall_distances.argmax(), wall_distances.shape))
    meters_per_unit = 1.0 if plan.origin else plan.cell_size * plan.subdivision
    label = f"robot, radius {radius:g} m"
    axes.add_patch(Circle((x, y), radius / meters_per_unit, color=BLUE, label=label, zorder=2))


def _draw_mask(axes: Axes, plan: FloorPlan, mask: np.ndarray, color: str, label: str) -> None:
    if mask.any():
        values = np.ma.masked_array(mask, ~mask)
        draw_cells(axes, plan, values, cmap=ListedColormap([color]), alpha=0.7)
        axes.fill([], [], color=color, label=label)
