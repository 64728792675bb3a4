"""The CSV files that define test episodes: recorded pedestrians, and scenarios."""

import math
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from wayout.common.csv_tables import CsvTable, read_csv_table
from wayout.common.errors import InputError, prefix_errors
from wayout.envs.maps.floor_plan import FloorPlan
from wayout.envs.maps.readers import MapYaw, read_plan
from wayout.envs.maps.readers.directories import MAX_DIRECTORY_CELLS
from wayout.envs.maps.readers.ros import YAML_SUFFIXES, get_image_path

# The required columns, and their units.
PEDESTRIAN_COLUMNS = {"time": "s", "person": "", "x": "m", "y": "m"}
SCENARIO_COLUMNS = {
    "map": "",
    "start_x": "m",
    "start_y": "m",
    "start_yaw": "rad",
    "goal_x": "m",
    "goal_y": "m",
    "reference_length": "m",
}
MAX_PEDESTRIAN_ROWS, MAX_SCENARIOS = 1_000_000, 2000
# It admits Unix times in seconds, and UTM coordinates.
MAX_MAGNITUDE = 1e10
MAX_YAW = 2 * math.pi + 0.02

FileVersion = tuple[Path, int, int]
"""A file's resolved path, modification time and size."""


class Scenario(NamedTuple):
    """One test episode. Positions are the plan's X,Y."""

    name: str
    """The CSV file and the line, for messages."""
    plan: FloorPlan
    """The map as `read_plan` returns it. Scenarios on one map share the object."""
    start: tuple[float, float, float]
    """x, y, and the yaw in radians."""
    goal: tuple[float, float]
    reference_length: float
    """The length of the path that the BARN score refers to, in metres."""


# The last file that was read: its arguments, the versions of the CSV file and maps, and the result.
_scenario_cache: dict[
    tuple[Path, MapYaw], tuple[dict[Path, FileVersion | None], list[Scenario]]
] = {}


def read_pedestrians(path: Path) -> list[np.ndarray]:
    """Returns one float64 array [n, (time, x, y)] per person, in time order, with n >= 1.

    The tracks are sorted by content, so they depend on neither the people's order nor their ids.
    """
    path = path.expanduser()
    return [track.copy() for track in _read_tracks(path, _get_file_version(path))]


@lru_cache(maxsize=4)
def _read_tracks(path: Path, cache_key: FileVersion | None) -> list[np.ndarray]:
    table = read_csv_table(path, PEDESTRIAN_COLUMNS, MAX_PEDESTRIAN_ROWS)
    samples = table.parse_numbers(("time", "x", "y"), MAX_MAGNITUDE)
    times = samples[:, 0].tolist()
    row_indices_by_person: dict[str, list[int]] = {}
    for index, person in enumerate(table.get_texts("person")):
        row_indices = row_indices_by_person.setdefault(person, [])
        if row_indices and times[index] <= times[previous := row_indices[-1]]:
            problem = "repeats" if times[index] == times[previous] else "goes backwards from"
            raise InputError(
                f"{table.get_location(index)}: time {table.columns['time'][index]} of person "
                f"{person} {problem} {table.columns['time'][previous]} on line "
                f"{table.line_numbers[previous]}; each person's times must increase"
            )
        row_indices.append(index)
    tracks = [samples[row_indices] for row_indices in row_indices_by_person.values()]
    if all(len(track) == 1 for track in tracks):
        raise InputError(f"{path}: no person has more than one row, so there is no track")
    return sorted(tracks, key=np.ndarray.tolist)


def read_scenarios(path: Path, map_yaw: MapYaw = "apply") -> list[Scenario]:
    """Returns the scenarios in the file's order. Map paths are relative to the file."""
    path = path.expanduser()
    versions, scenarios = _scenario_cache.get((path, map_yaw), ({}, []))
    if not scenarios or any(_get_file_version(file) != versions[file] for file in versions):
        versions = {path: _get_file_version(path)}
        table = read_csv_table(path, SCENARIO_COLUMNS, MAX_SCENARIOS)
        numbers = table.parse_numbers(list(SCENARIO_COLUMNS)[1:], MAX_MAGNITUDE).tolist()
        plans, map_files = _read_scenario_maps(table, map_yaw)
        scenarios = [
            _build_scenario(table.get_location(index), plan, numbers[index])
            for index, plan in enumerate(plans)
        ]
        versions |= {file: _get_file_version(file) for file in map_files}
        _scenario_cache.clear()
        _scenario_cache[path, map_yaw] = versions, scenarios
    return list(scenarios)


def _read_scenario_maps(table: CsvTable, map_yaw: MapYaw) -> tuple[list[FloorPlan], list[Path]]:
    """Returns each row's plan, and all files that were read."""
    plans_by_path: dict[Path, FloorPlan] = {}
    plans, files, cell_count = [], [], 0
    for index, name in enumerate(table.get_texts("map")):
        map_path = table.path.parent / Path(PureWindowsPath(name).as_posix()).expanduser()
        with prefix_errors(table.get_location(index)):
            if (key := map_path.resolve()) not in plans_by_path:
                plans_by_path[key] = read_plan(map_path, map_yaw)
                files.append(map_path)
                if map_path.suffix.lower() in YAML_SUFFIXES:
                    files.append(get_image_path(map_path))
                if (cell_count := cell_count + plans_by_path[key].cells.size) > MAX_DIRECTORY_CELLS:
                    raise InputError(f"the maps exceed the limit of {MAX_DIRECTORY_CELLS:,} cells")
        plans.append(plans_by_path[key])
    return plans, files


def _build_scenario(name: str, plan: FloorPlan, numbers: list[float]) -> Scenario:
    start_x, start_y, start_yaw, goal_x, goal_y, reference_length = numbers
    with prefix_errors(name):
        plan.get_open_cell((start_x, start_y), "start")
        plan.get_open_cell((goal_x, goal_y), "goal")
        if abs(start_yaw) > MAX_YAW:
            raise InputError(f"start_yaw must be in radians, from -2 pi to 2 pi, got {start_yaw:g}")
        if reference_length <= 0:
            raise InputError(f"reference_length must be positive, got {reference_length:g}")
    return Scenario(name, plan, (start_x, start_y, start_yaw), (goal_x, goal_y), reference_length)


def _get_file_version(path: Path) -> FileVersion | None:
    if not path.is_file():
        return None
    status = path.stat()
    return path.resolve(), status.st_mtime_ns, status.st_size
