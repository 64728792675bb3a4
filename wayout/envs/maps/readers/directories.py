"""Directories of plans, and their training, validation and test splits."""

import os
from pathlib import Path

from wayout.common.errors import InputError
from wayout.envs.maps.floor_plan import MAX_CELLS, FloorPlan
from wayout.envs.maps.readers import READERS, MapYaw, read_plan_file
from wayout.envs.maps.readers.images import IMAGE_SUFFIXES, is_generated_plot
from wayout.envs.maps.readers.ros import get_image_path, is_map_yaml, read_ros

MAX_PLANS, MAX_FILES = 2000, 20_000
MAX_DIRECTORY_CELLS = 8 * MAX_CELLS
IGNORED_STEMS = ("readme", "license", "licence", "notes", "cmakelists", "requirements")
# Files that identify one of Wayout's output directories.
OUTPUT_FILENAMES = {"run.json", "mlflow.db", "evaluation.json", "route.json", "report.json"}
# Plans are assigned to splits round-robin in this order.
SPLIT_CYCLE = ("training", "test", "validation", "training", "training")


def read_directory(directory: Path, map_yaw: MapYaw = "apply") -> dict[str, FloorPlan]:
    """Returns the distinct plans under `directory`, keyed by relative path."""
    plans_by_fingerprint: dict[str, tuple[str, FloorPlan]] = {}
    cell_count = 0
    for path in _find_plan_files(directory):
        plan = read_plan_file(path, map_yaw)
        plans_by_fingerprint.setdefault(
            plan.compute_fingerprint(), (path.relative_to(directory).as_posix(), plan)
        )
        if (cell_count := cell_count + plan.cells.size) > MAX_DIRECTORY_CELLS:
            raise InputError(f"{directory}: exceeds the limit of {MAX_DIRECTORY_CELLS:,} cells")
    if not plans_by_fingerprint:
        raise InputError(f"{directory}: contains no plan file")
    # Sorted by fingerprint, so that a plan's split depends on neither its name nor its format.
    return dict(plans_by_fingerprint[fingerprint] for fingerprint in sorted(plans_by_fingerprint))


def _find_plan_files(directory: Path) -> list[Path]:
    paths: list[Path] = []
    entry_count = 0
    for parent, subdirectories, filenames in os.walk(directory, followlinks=True):
        if (entry_count := entry_count + len(subdirectories) + len(filenames)) > MAX_FILES:
            raise InputError(f"{directory}: exceeds the limit of {MAX_FILES:,} files")
        is_output = Path(parent) != directory and not OUTPUT_FILENAMES.isdisjoint(filenames)
        subdirectories[:] = [name for name in subdirectories if name[0] != "." and not is_output]
        if not is_output:
            paths += filter(_is_plan_candidate, (Path(parent, name) for name in filenames))
    if len(paths) > MAX_PLANS:
        raise InputError(f"{directory}: exceeds the limit of {MAX_PLANS:,} plans")
    # A ROS map's image is often kept in a second format too.
    ros_paths = [path for path in paths if READERS[path.suffix.lower()] is read_ros]
    ros_stems = {
        path.resolve().with_suffix("") for path in (*ros_paths, *map(get_image_path, ros_paths))
    }
    return sorted(
        path
        for path in paths
        if not (
            path.suffix.lower() in IMAGE_SUFFIXES and path.resolve().with_suffix("") in ros_stems
        )
    )


def _is_plan_candidate(path: Path) -> bool:
    reader = READERS.get(path.suffix.lower())
    if (
        reader is None
        or path.name[0] == "."
        or path.stem.lower() in IGNORED_STEMS
        or not path.is_file()
    ):
        return False
    return is_map_yaml(path) if reader is read_ros else not is_generated_plot(path)


def select_split(plans: dict[str, FloorPlan], split: str) -> dict[str, FloorPlan]:
    """Returns the plans of `split`: "training", "validation", "test" or "all"."""
    if split == "all":
        return plans
    if len(plans) < len(set(SPLIT_CYCLE)):
        raise InputError(
            f"it takes 3 different plans to keep training, validation and tests apart, and there "
            f"are {len(plans)}; add some, or set task.split=all"
        )
    return {
        name: plans[name]
        for index, name in enumerate(plans)
        if SPLIT_CYCLE[index % len(SPLIT_CYCLE)] == split
    }
