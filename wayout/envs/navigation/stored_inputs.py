"""A run's copies of its scenario and pedestrian files, and their hashes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wayout.common.atomic import write_atomically
from wayout.envs.maps.floor_plan import FloorPlan
from wayout.envs.maps.readers.stored import encode_plan
from wayout.envs.navigation.readers import SCENARIO_COLUMNS, Scenario

SCENARIOS_FILE, PEDESTRIANS_FILE = "scenarios.csv", "pedestrians.csv"
MAP_NAME_LENGTH = 16


def store_scenarios(scenarios: Sequence[Scenario], directory: Path) -> str:
    """Writes the scenarios and their maps to `directory`, and returns the CSV file's name."""
    map_names = _get_map_names(scenarios)
    for name, plan in {name: plan for plan, name in map_names.items()}.items():
        write_atomically(directory / name, encode_plan(plan))
    write_atomically(directory / SCENARIOS_FILE, _format_scenarios(scenarios, map_names))
    return SCENARIOS_FILE


def store_pedestrians(path: Path, directory: Path) -> str:
    """Copies the file to `directory`, and returns the copy's name."""
    write_atomically(directory / PEDESTRIANS_FILE, path.expanduser().read_bytes())
    return PEDESTRIANS_FILE


def hash_scenarios(scenarios: Sequence[Scenario]) -> str:
    """Returns a SHA-256 that is independent of the files' names and formats."""
    text = _format_scenarios(scenarios, _get_map_names(scenarios))
    return hashlib.sha256(text.encode()).hexdigest()


def hash_tracks(tracks: Sequence[np.ndarray]) -> str:
    """Returns a SHA-256 that is independent of the file's format and of the people's ids."""
    lengths = np.array([len(track) for track in tracks], float)
    values = np.concatenate([lengths, *map(np.ravel, tracks)]) + 0.0  # -0.0 becomes 0.0
    return hashlib.sha256(values.astype("<f8").tobytes()).hexdigest()


def _get_map_names(scenarios: Sequence[Scenario]) -> dict[FloorPlan, str]:
    """Names each map by its content, so that storing a stored copy gives the same files."""
    plans = {scenario.plan for scenario in scenarios}
    return {plan: f"{plan.compute_fingerprint()[:MAP_NAME_LENGTH]}.npz" for plan in plans}


def _format_scenarios(scenarios: Sequence[Scenario], map_names: dict[FloorPlan, str]) -> str:
    rows = [
        (map_names[scenario.plan], *scenario.start, *scenario.goal, scenario.reference_length)
        for scenario in scenarios
    ]
    return "".join(",".join(map(str, row)) + "\n" for row in (SCENARIO_COLUMNS, *rows))
