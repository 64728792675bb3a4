"""`wayout map`: what Wayout reads in a map file."""

from pathlib import Path
from typing import Any

from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.exit_config import ExitSettings
from wayout.envs.maps.floor_plan import EXIT
from wayout.envs.maps.readers import MapYaw, read_plan
from wayout.envs.maps.readers.images import is_generated_plot
from wayout.envs.maps.transforms import mark_regions


def describe_map(
    file: str, exits: list[str], png: str | None, map_yaw: MapYaw = "apply"
) -> dict[str, Any]:
    """Returns the plan's size and resolution (m per cell; 1 for text plans), and draws `png`."""
    plan = read_plan(file, map_yaw)
    exit_regions = ExitSettings.parse({"name": "map", "exits": exits}, "--exit").exits
    with prefix_errors(file):
        plan = mark_regions(plan, exit_regions, EXIT)
    if png is not None:
        _check_png_path(Path(png))
        from wayout.envs.core.plotting import draw_plan

        draw_plan(plan, Path(png), Path(file).name)
    size = {"width": plan.width, "height": plan.height}
    return size | {"resolution": plan.cell_size, "free_cells": plan.free_cell_count}


def _check_png_path(path: Path) -> None:
    """Refuses to overwrite a file that Wayout did not generate, such as a ROS map's image."""
    if path.suffix.lower() != ".png":
        raise InputError(f"--png {path}: the name must end in .png")
    if path.exists() and not is_generated_plot(path):
        raise InputError(f"--png {path}: exists, and Wayout did not draw it; name another file")
