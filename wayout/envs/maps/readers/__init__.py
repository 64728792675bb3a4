"""One reader per map format, selected by the file's suffix."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from wayout.common.errors import InputError
from wayout.common.notices import log_once
from wayout.envs.maps.floor_plan import FloorPlan
from wayout.envs.maps.readers.drawings import read_drawing
from wayout.envs.maps.readers.images import IMAGE_SUFFIXES
from wayout.envs.maps.readers.ros import find_map_yaml, read_ros
from wayout.envs.maps.readers.stored import read_stored_plan
from wayout.envs.maps.readers.text import read_movingai, read_text_plan

MapYaw = Literal["apply", "ignore"]
READERS = {
    ".txt": read_text_plan,
    ".map": read_movingai,
    ".yaml": read_ros,
    ".yml": read_ros,
    ".npz": read_stored_plan,
} | dict.fromkeys(IMAGE_SUFFIXES, read_drawing)


def read_plan(path: str | Path, map_yaw: MapYaw = "apply") -> FloorPlan:
    """Reads the map file at `path`, or raises an InputError that says what is wrong with it.

    With `map_yaw` "ignore", the yaw of a ROS map's origin is taken as 0, as Nav2 does.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() in IMAGE_SUFFIXES and (map_yaml := find_map_yaml(path)):
        # Read as a drawing, it would have neither its resolution nor its unknown space.
        raise InputError(f"{path}: this is a ROS map's image; name {map_yaml} instead")
    return read_plan_file(path, map_yaw)


def read_plan_file(path: Path, map_yaw: MapYaw) -> FloorPlan:
    """As `read_plan`, for a caller that has already excluded the images of ROS maps."""
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(
            f"{path}: a map is a text plan (.txt), a Moving AI map (.map), "
            "an image (.png, .jpg), or the YAML file of a ROS map (.yaml)"
        )
    plan = reader(path)
    if not plan.free_cell_count:
        raise InputError(f"{path}: no cell is free")
    if plan.origin and map_yaw == "ignore":
        return replace(plan, origin=(*plan.origin[:2], 0.0))
    if plan.origin and plan.origin[2] and reader is read_ros:
        log_once(
            f"{path}: X,Y are in the frame that the origin's yaw of {plan.origin[2]:g} rotates. "
            "Nav2 ignores that yaw; for its frame, set task.map_yaw=ignore or --map-yaw ignore"
        )
    return plan
