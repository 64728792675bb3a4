"""Maps of ROS's map_server and Nav2: a YAML file and an image."""

import os
import re
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, ConfigDict

from wayout.common.config import Number, PositiveFloat, Settings, UnitInterval
from wayout.common.errors import InputError
from wayout.common.files import MAX_YAML_BYTES, read_yaml
from wayout.common.notices import log_once
from wayout.envs.maps.floor_plan import FREE, UNKNOWN, WALL, FloorPlan
from wayout.envs.maps.readers.images import read_rgba

# Map savers write unknown space in this grey, and often a `free_thresh` that would free it.
UNKNOWN_GREY = 205
YAML_SUFFIXES = (".yaml", ".yml")
Mode = Annotated[
    Literal["trinary", "scale", "raw"], BeforeValidator(lambda mode: str(mode).lower())
]


class RosMap(Settings):
    """The keys of a ROS map's YAML file."""

    model_config = ConfigDict(extra="ignore")

    image: str
    resolution: PositiveFloat
    origin: tuple[Number, Number, Number]
    negate: bool = False
    occupied_thresh: UnitInterval
    free_thresh: UnitInterval
    mode: Mode = "trinary"


def read_ros(path: Path) -> FloorPlan:
    metadata = RosMap.parse(read_yaml(path), str(path))
    if metadata.free_thresh > metadata.occupied_thresh:
        raise InputError(f"{path}: free_thresh is above occupied_thresh")
    red, green, blue, alpha = map(np.asarray, read_rgba(_find_image(path, metadata.image)).split())
    cells = _build_kind_lookup(metadata)[red.astype(np.uint16) + green + blue]
    cells[alpha < 255] = UNKNOWN
    return FloorPlan(cells, metadata.resolution, metadata.origin)


def _build_kind_lookup(metadata: RosMap) -> np.ndarray:
    """Returns the cell kind for each sum of a pixel's red, green and blue values."""
    grey = np.arange(3 * 255 + 1) / 3
    if metadata.mode == "raw":
        occupancy, is_unknown = grey / 100, grey > 100
    else:
        lightness = 255 - grey if metadata.negate else grey
        occupancy, is_unknown = (255 - lightness) / 255, lightness == UNKNOWN_GREY
    kinds = np.select(
        [is_unknown, occupancy >= metadata.occupied_thresh, occupancy <= metadata.free_thresh],
        [UNKNOWN, WALL, FREE],
        default=UNKNOWN,
    )
    return kinds.astype(np.uint8)


def is_map_yaml(path: Path) -> bool:
    """Whether `path` is a ROS map's YAML file, rather than a spec or a robot's parameters."""
    return (
        path.suffix.lower() in YAML_SUFFIXES
        and path.is_file()
        and path.stat().st_size <= MAX_YAML_BYTES
        and os.access(path, os.R_OK)
        and b"occupied_thresh" in path.read_bytes()
    )


def find_map_yaml(image: Path) -> Path | None:
    """Returns the YAML file of the ROS map that `image` belongs to, if there is one.

    It is in the image's directory or the parent and names the image, or has the image's stem.
    """
    parent = Path(os.path.normpath(image.parent / os.pardir))
    names = {image.parent: image.name, parent: f"{image.absolute().parent.name}/{image.name}"}
    for directory, name in names.items():
        pattern = re.compile(rb"(?<![\w.-])%b(?![\w.-])" % re.escape(os.fsencode(name)))
        for path in filter(is_map_yaml, sorted(directory.glob("*.y*ml", case_sensitive=False))):
            if path.with_suffix("") == image.with_suffix("") or pattern.search(path.read_bytes()):
                return path
    return None


def get_image_path(path: Path) -> Path:
    """Returns the image file of the ROS map whose YAML file is `path`."""
    return _find_image(path, RosMap.parse(read_yaml(path), str(path)).image)


def _find_image(path: Path, image: str) -> Path:
    # Map savers often record an absolute path of another machine, so try the file name too.
    candidates = dict.fromkeys([path.parent / image, path.parent / PureWindowsPath(image).name])
    for candidate in candidates:
        if candidate.is_file():
            if candidate != path.parent / image:
                log_once(f"{path}: image {image} does not exist; using {candidate} instead")
            return candidate
    raise InputError(f"{path}: image: not found; tried {', '.join(map(str, candidates))}")
