"""Specs from presets, files and overrides, and the copy that a run directory stores."""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from wayout.common.atomic import write_atomically
from wayout.common.errors import InputError, format_suggestion, prefix_errors
from wayout.common.files import dump_yaml, parse_yaml, read_yaml
from wayout.common.imports import check_imports_allowed, find_named_modules
from wayout.envs.core.config import TaskSettings
from wayout.envs.maps.readers.stored import encode_plan
from wayout.envs.maps.regions import as_region_list
from wayout.envs.registry import get_settings_class
from wayout.platform.config.episode_sources import (
    drop_replaced_sources,
    get_task_path_keys,
    select_test_source,
)
from wayout.platform.config.map_coordinates import drop_stale_coordinates
from wayout.platform.config.spec import Spec
from wayout.platform.config.uris import SQLITE_PREFIX, is_mlflow_uri, is_uri

PRESET_DIRECTORY = Path(__file__).parent / "presets"
SPEC_FILE, PLAN_FILE, MAP_DIRECTORY = "spec.yaml", "plan.npz", "maps"
INITIAL_WEIGHTS_FILE = "initial_weights.safetensors"
TEST_DATA_DIRECTORY = "test_data"
INPUT_FILES = [PLAN_FILE, MAP_DIRECTORY, TEST_DATA_DIRECTORY, INITIAL_WEIGHTS_FILE]
SPEC_FILES = [SPEC_FILE, *INPUT_FILES]
MAX_BASE_DEPTH = 10
SPACE_PREFIX = "sweep.space."
# The values of these overrides, and of the task's paths, are not parsed as YAML.
STRING_KEYS = ("name", "storage", "tracking.experiment", "init_from")

SpecSource = str | os.PathLike | Mapping[str, Any]
Overrides = Mapping[str, Any] | Iterable[str]
SpecDict = dict[str, Any]


class _AppendedList(list):
    """An override's list that extends the spec's own list instead of replacing it."""


def list_presets() -> list[str]:
    return sorted(path.stem for path in PRESET_DIRECTORY.glob("*.yaml"))


def get_preset_path(name: str) -> Path:
    if name not in list_presets():
        raise InputError(f"no preset '{name}'; {format_suggestion(name, list_presets())}")
    return PRESET_DIRECTORY / f"{name}.yaml"


def get_source_name(source: SpecSource) -> str:
    return "the spec" if isinstance(source, Mapping) else str(source)


def parse_overrides(
    overrides: Overrides = (),
    map: str | os.PathLike | None = None,
    exits: Any = None,
    seed: int | None = None,
    init_from: str | os.PathLike | None = None,
) -> SpecDict:
    """Returns values by dotted key, from `KEY=VALUE` strings or a mapping and from the options."""
    values = dict(overrides) if isinstance(overrides, Mapping) else {}
    string_keys = {*STRING_KEYS, *(f"task.{key}" for key in get_task_path_keys())}
    for assignment in () if isinstance(overrides, Mapping) else overrides:
        key, has_value, value = assignment.partition("=")
        if not (key and has_value):
            raise InputError(f"expected KEY=VALUE, got '{assignment}'")
        is_string = key in string_keys and value != "null"
        values[key] = value if is_string else parse_yaml(value, key)
    if exits:
        added = list(as_region_list(exits))
        is_replaced = "task.exits" in values
        values["task.exits"] = (
            _extend_regions(values["task.exits"], added) if is_replaced else _AppendedList(added)
        )
    options = {"task.map": map, "seed": seed, "init_from": init_from}
    return values | {key: value for key, value in options.items() if value is not None}


def _extend_regions(regions: Any, added: list[Any]) -> Any:
    regions = as_region_list(regions or [])
    return [*regions, *added] if isinstance(regions, list | tuple) else regions


def read_with_overrides(source: SpecSource, overrides: SpecDict) -> SpecDict:
    """Returns a spec's content with `overrides` applied. Another map drops its coordinates."""
    task_changes = apply_overrides({}, overrides).get("task")
    return apply_overrides(_drop_stale_settings(read_spec_dict(source), task_changes), overrides)


def _drop_stale_settings(content: SpecDict, task_changes: object) -> SpecDict:
    return drop_replaced_sources(drop_stale_coordinates(content, task_changes), task_changes)


def _drop_replaced_mappings(content: SpecDict, task_changes: object) -> SpecDict:
    """Returns `content` without those of its task's `replaced_keys` that `task_changes` sets."""
    if not (isinstance(task := content.get("task"), dict) and isinstance(task_changes, dict)):
        return content
    replaced = task_changes.keys() & get_settings_class(str(task.get("name"))).replaced_keys
    return content | {"task": {key: value for key, value in task.items() if key not in replaced}}


def prioritize_test_source(source: SpecSource, overrides: SpecDict) -> SpecDict:
    """Extends an evaluation's `overrides`, so that it plays the map or test file that they name."""
    task_changes = apply_overrides({}, overrides).get("task")
    return overrides | select_test_source(read_spec_dict(source), task_changes)


def load_spec(source: SpecSource, overrides: SpecDict | None = None) -> Spec:
    """Loads a preset, YAML file or mapping. `overrides` are values by dotted key."""
    content = read_with_overrides(source, overrides or {})
    if "sweep" in content:
        raise InputError(f"{get_source_name(source)}: this is a sweep; run it with `wayout sweep`")
    return Spec.parse(content, get_source_name(source))


def load_stored_spec(path: Path | str, overrides: SpecDict | None = None) -> Spec:
    """Loads a run's or policy's spec that the user did not name, in order to build its task.

    Raises InputError if the task imports a module that is neither allowed nor in `overrides`.
    """
    spec = load_spec(path, overrides)
    check_imports_allowed(spec.task.get_user_modules(), path, find_named_modules(overrides))
    return spec


def read_spec_dict(source: SpecSource, directory: Path = Path(), depth: int = 0) -> SpecDict:
    """Returns a spec's content merged over its `base`, with paths resolved against `directory`."""
    if isinstance(source, Mapping):
        content = dict(source)
    else:
        path = _find_spec_file(str(source), directory)
        content, directory = {"name": path.stem} | read_yaml(path), path.parent
    base = content.pop("base", None)
    content = _normalize_spec(content, directory)
    if base is None:
        return content
    if depth == MAX_BASE_DEPTH:
        raise InputError(
            f"{get_source_name(source)}: base: more than {MAX_BASE_DEPTH} levels deep, or circular"
        )
    with prefix_errors(f"{get_source_name(source)}: base") if depth == 0 else nullcontext():
        inherited = read_spec_dict(str(base), directory, depth + 1)
    inherited = _drop_stale_settings(inherited, content.get("task"))
    return _merge_specs(_drop_replaced_mappings(inherited, content.get("task")), content)


def _find_spec_file(source: str, directory: Path) -> Path:
    path = directory / Path(source).expanduser()
    if path.suffix or path.is_file() or os.sep in source:
        return path
    return get_preset_path(source)


def apply_overrides(content: SpecDict, overrides: SpecDict) -> SpecDict:
    # A new `name` resets its section, so it is applied first.
    for key in sorted(overrides, key=lambda key: key.removesuffix(".name").count(".")):
        if key.startswith(SPACE_PREFIX):
            parts = [*SPACE_PREFIX.split(".")[:-1], key.removeprefix(SPACE_PREFIX)]
        else:
            parts = key.split(".")
        _reject_key_without_section(parts[0], content)
        override = overrides[key]
        for part in reversed(parts):
            override = {part: override}
        if len(parts) <= 2:  # `task.KEY.PART=VALUE` keeps the mapping's other parts
            content = _drop_replaced_mappings(content, override.get("task"))
        replaces_quality = "quality" not in parts[:-1]
        content = _merge_specs(content, _normalize_spec(override, Path()), replaces_quality)
    return content


def _reject_key_without_section(key: str, content: SpecDict) -> None:
    if key not in Spec.model_fields and key != "sweep":
        for section, values in content.items():
            if isinstance(values, dict) and key in values:
                raise InputError(
                    f"unknown key '{key}'; did you mean '{section}.{key}'? "
                    f"The top-level keys are {', '.join(Spec.model_fields)}"
                )


def _merge_specs(base: SpecDict, changes: SpecDict, replaces_quality: bool = True) -> SpecDict:
    """With `replaces_quality`, a `stop.quality` in `changes` replaces the base's, unmerged."""
    merged = dict(base)
    for key, value in changes.items():
        base_value = base.get(key)
        is_section = isinstance(base_value, dict) and isinstance(value, dict)
        # Settings are not inherited from a different task or algorithm.
        if key in ("task", "algorithm") and is_section:
            is_section = value.get("name", base_value.get("name")) == base_value.get("name")  # type: ignore[union-attr]
        if key == "init_from" and is_section:  # nor are the stored weights of another source
            is_section = "source" not in value
        if isinstance(value, _AppendedList):
            merged[key] = _extend_regions(base_value, value)
        elif key == "quality" and is_section and replaces_quality:
            merged[key] = value
        elif key == "space" and is_section:
            merged[key] = base_value | value  # each distribution is replaced, not merged
        else:
            merged[key] = _merge_specs(base_value, value, replaces_quality) if is_section else value  # type: ignore[arg-type]
    return merged


def _normalize_spec(content: SpecDict, directory: Path) -> SpecDict:
    """Expands shorthand such as `task: maze`, and resolves paths against `directory`."""
    content = dict(content)
    for section in ("task", "algorithm"):
        if isinstance(content.get(section), str):
            content[section] = {"name": content[section]}

    def resolve_path(path: Any) -> Any:
        if is_uri(path) or is_mlflow_uri(path) or not isinstance(path, str | os.PathLike):
            return path
        return os.path.abspath(directory / Path(path).expanduser())

    if isinstance(task := content.get("task"), dict):
        path_keys = get_task_path_keys().intersection(task)
        content["task"] = task | {key: resolve_path(task[key]) for key in path_keys}
    if isinstance(content.get("init_from"), str | os.PathLike):
        content["init_from"] = {"source": content["init_from"]}
    if isinstance(init_from := content.get("init_from"), dict):
        paths = {
            key: resolve_path(init_from[key]) for key in ("source", "weights") if key in init_from
        }
        content["init_from"] = init_from | paths
    if "storage" in content:
        content["storage"] = resolve_path(content["storage"])
    tracking = content.get("tracking")
    if isinstance(tracking, dict) and str(uri := tracking.get("uri")).startswith(SQLITE_PREFIX):
        store_file = resolve_path(str(uri).removeprefix(SQLITE_PREFIX))
        content["tracking"] = tracking | {"uri": SQLITE_PREFIX + store_file}
    sweep = content.get("sweep")
    if isinstance(sweep, dict) and isinstance(sweep.get("space"), dict):
        space = _flatten_space(sweep["space"])
        if isinstance(maps := space.get("task.map"), dict):
            space["task.map"] = {
                kind: [resolve_path(path) for path in paths] if isinstance(paths, list) else paths
                for kind, paths in maps.items()
            }
        content["sweep"] = sweep | {"space": space}
    return content


def _flatten_space(space: SpecDict, prefix: str = "") -> SpecDict:
    """Returns a search space with its nested keys joined by dots."""
    flat: SpecDict = {}
    for key, value in space.items():
        if isinstance(value, dict) and any(isinstance(item, dict) for item in value.values()):
            flat |= _flatten_space(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def flatten_dict(content: Mapping[str, Any], prefix: str = "") -> SpecDict:
    flat: SpecDict = {}
    for key, value in content.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten_dict(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def store_maps(task: TaskSettings, directory: Path, destination: str) -> str:
    """Writes the task's plan to `destination`, which is a directory if `task.map` is one."""
    for name, plan in task.read_maps().items():
        file_name = f"{name.removesuffix('.npz')}.npz" if task.has_map_directory() else ""
        write_atomically(directory / destination / file_name, encode_plan(plan))
    return destination


def store_spec_inputs(spec: Spec, directory: Path) -> SpecDict:
    """Copies the spec's input files to `directory`. Returns spec content that refers to them."""
    content = spec.to_dict()
    destination = MAP_DIRECTORY if spec.task.has_map_directory() else PLAN_FILE
    store_maps(spec.task, directory, destination)
    if content["task"].get("map"):
        content["task"]["map"] = destination
    for key, name in spec.task.store_test_file(directory / TEST_DATA_DIRECTORY).items():
        content["task"][key] = f"{TEST_DATA_DIRECTORY}/{name}"
    if spec.init_from and spec.init_from.weights:
        write_atomically(directory / INITIAL_WEIGHTS_FILE, spec.init_from.weights.read_bytes())
        content["init_from"]["weights"] = INITIAL_WEIGHTS_FILE
    return content


def store_spec(spec: Spec, directory: Path) -> None:
    write_atomically(directory / SPEC_FILE, dump_yaml(store_spec_inputs(spec, directory)))
