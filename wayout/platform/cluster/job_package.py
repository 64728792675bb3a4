"""The files that a job uploads: Wayout, the spec, its plans and weights, and the user's modules."""

import importlib
import os
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import wayout
from wayout.common.errors import InputError
from wayout.common.imports import format_allow_options
from wayout.envs.core.factory import find_env_spec
from wayout.platform.config.loader import (
    SPEC_FILE,
    flatten_dict,
    get_source_name,
    load_spec,
    parse_overrides,
    store_spec,
)
from wayout.platform.config.spec import TrackingSettings
from wayout.platform.config.uris import is_uri
from wayout.platform.config.validation import validate_spec
from wayout.platform.storage.locations import make_run_location
from wayout.platform.storage.s3 import check_uri
from wayout.platform.tracking.store import check_reachable_by_jobs, get_configured_uri
from wayout.platform.training.initial_weights import fetch_initial_weights
from wayout.platform.tuning.definition import SWEEP_FILE, check_sweep, load_sweep, store_sweep

IGNORED_FILES = shutil.ignore_patterns("__pycache__", ".*")


@dataclass
class JobPackage:
    """The Wayout command that a job runs."""

    command: str
    target: str
    """The spec file in the job's working directory, or the run directory to resume."""
    overrides: list[str]
    out: str | None
    trust_pickles: bool = False
    allow_imports: list[str] = field(default_factory=list)

    def format_arguments(self) -> str:
        arguments = [self.command, self.target, *self.overrides]
        if self.out:
            arguments += ["--out", self.out]
        if self.trust_pickles:
            arguments.append("--trust-pickles")
        return shlex.join(arguments + format_allow_options(self.allow_imports))


def build_job_package(command: str, options: dict[str, Any], directory: Path) -> JobPackage:
    """Validates the command locally, and writes its inputs to the job's working `directory`."""
    overrides = list(options["overrides"] or ())
    if command == "resume":
        uri_override = flatten_dict(parse_overrides(overrides)).get("tracking.uri")
        if uri := get_configured_uri(TrackingSettings.parse({"uri": uri_override}, "tracking").uri):
            check_reachable_by_jobs(uri)
        allow_imports = list(options["allow_imports"] or ())
        run = _require_shared_location(options["run"])
        return JobPackage(command, run, overrides, None, options["trust_pickles"], allow_imports)
    exits, seed = list(options["exits"] or ()), options["seed"]
    changes = parse_overrides(overrides, options["map"], exits, seed, options["init_from"])
    sweep = load_sweep(options["spec"], changes) if command == "sweep" else None
    spec = sweep.base if sweep else load_spec(options["spec"], changes)
    check_reachable_by_jobs(get_configured_uri(spec.tracking.uri))
    out = _require_shared_location(
        options["out"] or (spec.storage and make_run_location(spec.storage, spec.name))
    )
    with fetch_initial_weights(spec):
        if sweep:
            check_sweep(sweep, runs_locally=False)
            store_sweep(sweep, directory)
            return JobPackage(command, SWEEP_FILE, [], out)
        validate_spec(spec, get_source_name(options["spec"]), runs_locally=False)
        store_spec(spec, directory)
    return JobPackage(command, SPEC_FILE, [], out)


def _require_shared_location(location: str | None) -> str:
    if location and is_uri(location):
        check_uri(location)
    elif not (location and os.path.isabs(location)):
        raise InputError(
            "results in a job's working directory would be lost: give --out (or `storage` in the "
            "spec) as the absolute path of a directory that all nodes mount, or as "
            "s3://BUCKET/PREFIX"
        )
    return location


def copy_package(directory: Path) -> Path:
    """Copies the `wayout` package into `directory`, and returns the path of the copy."""
    return shutil.copytree(Path(wayout.__file__).parent, directory / "wayout", ignore=IGNORED_FILES)


def copy_user_modules(task_names: list[str], module_names: list[str], directory: Path) -> None:
    """Imports the tasks and modules, and copies the local code that they load to `directory`.

    Local code is a module or package in the current directory or on PYTHONPATH.
    """
    env_ids = [name for name in task_names if ":" in name]
    if not (env_ids or module_names):
        return
    for env_id in env_ids:
        with suppress(InputError):  # it may be installed only on the cluster
            find_env_spec(env_id)
    for module_name in module_names:
        with suppress(ImportError):  # as above
            importlib.import_module(module_name)
    search_paths = [".", *filter(None, os.getenv("PYTHONPATH", "").split(os.pathsep))]
    import_roots = {Path(path).resolve() for path in search_paths if "site-packages" not in path}
    for name, module in list(sys.modules.items()):
        module_file = getattr(module, "__dict__", {}).get("__file__")
        package = name.partition(".")[0]
        if not isinstance(module_file, str) or package in ("wayout", "__main__"):
            continue
        module_path = Path(module_file).resolve()
        for root in import_roots:
            if module_path == root / f"{package}.py":
                shutil.copy(module_file, directory)
            elif module_path.is_relative_to(root / package) and not (directory / package).exists():
                shutil.copytree(root / package, directory / package, ignore=IGNORED_FILES)
