"""`wayout train`, and the resume of a single run."""

import importlib
import logging
import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

from wayout.algos.rllib.ray_logging import silence_ray
from wayout.common.errors import InputError
from wayout.platform.config.loader import (
    SPEC_FILE,
    SPEC_FILES,
    Overrides,
    SpecDict,
    SpecSource,
    apply_overrides,
    flatten_dict,
    get_source_name,
    load_spec,
    parse_overrides,
    read_spec_dict,
    store_spec,
)
from wayout.platform.config.spec import Spec
from wayout.platform.config.stopping import get_reached_limits
from wayout.platform.config.uris import is_uri
from wayout.platform.config.validation import (
    check_cpus,
    check_stored_code_trusted,
    get_local_cpu_count,
    validate_spec,
)
from wayout.platform.evaluation.metrics import get_metric
from wayout.platform.evaluation.report import EVALUATION_FILE, PLOT_DIRECTORY
from wayout.platform.storage.checkpoints import verify_checkpoints
from wayout.platform.storage.local import RunStorage
from wayout.platform.storage.metrics_log import (
    METRICS_FILE,
    MetricsRow,
    group_by_metric,
    read_metrics_rows,
)
from wayout.platform.storage.policies import POLICY_DIRECTORY, POLICY_FILE
from wayout.platform.storage.run_metadata import RunMetadata
from wayout.platform.tracking.recovery import ArtifactSet, verify_artifacts
from wayout.platform.tracking.session import Session
from wayout.platform.training.initial_weights import check_initial_weights, fetch_initial_weights
from wayout.platform.training.loop import run_training
from wayout.platform.training.ray_session import (
    get_cluster_address,
    get_cluster_resource,
    ray_session,
)

ARTIFACTS = [*SPEC_FILES, POLICY_DIRECTORY, EVALUATION_FILE, PLOT_DIRECTORY]


def train(
    spec: SpecSource,
    overrides: Overrides = (),
    *,
    map: str | os.PathLike | None = None,
    exits: Any = None,
    seed: int | None = None,
    init_from: str | os.PathLike | None = None,
    out: str | os.PathLike | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Trains a preset, a YAML file or a mapping, and returns what `wayout train --json` prints.

    `overrides` are values by dotted key, or `KEY=VALUE` strings. `init_from` is a run to fine-tune,
    in any form that `load_policy` accepts. `out` is a new directory or S3 prefix.
    """
    source = get_source_name(spec)
    loaded_spec = load_spec(spec, parse_overrides(overrides, map, exits, seed, init_from))
    session = Session.create("run", loaded_spec.name, loaded_spec, out, ARTIFACTS)
    _check_spec(loaded_spec, source)
    with fetch_initial_weights(loaded_spec), session:
        _start_ray(loaded_spec, source, session)
        check_initial_weights(loaded_spec)
        params = flatten_dict(loaded_spec.to_params())
        with session.start(loaded_spec, params, partial(store_spec, loaded_spec)):
            # Training reads the run's copy of its inputs, so edits to the originals have no effect.
            stored = load_spec(session.storage.path / SPEC_FILE)
            run_training(stored, session.storage, session.metadata, session.tracker, progress)
    return session.get_result()


def resume_run(
    storage: RunStorage,
    metadata: RunMetadata,
    changes: SpecDict,
    trust_pickles: bool,
    progress: bool,
) -> None:
    """The caller holds the lock of `storage`. A finished run is only synchronized to MLflow."""
    storage.pull(METRICS_FILE)
    rows = read_metrics_rows(storage.path)
    metric_names = group_by_metric(rows).keys()
    was_validated = any(name.startswith("eval/") for name in metric_names)
    has_policy = was_validated or metadata.result is not None
    policy_files = [f"{POLICY_DIRECTORY}/{name}" for name in (POLICY_FILE, SPEC_FILE) if has_policy]
    artifacts = ArtifactSet(
        uid=metadata.uid,
        prefix="",
        names=ARTIFACTS,
        essential_names=[*SPEC_FILES, POLICY_DIRECTORY],
        required_files=[SPEC_FILE, *policy_files],
        is_final=metadata.is_finished(),
    )
    verify_artifacts(storage, metadata, artifacts)
    source = f"{storage.location}/{SPEC_FILE}"
    stored = read_spec_dict(storage.path / SPEC_FILE)
    extended_limits = {key.split(".")[1] for key in changes if key.startswith("stop.")}
    finished_result = metadata.result if metadata.is_finished() else None
    if extended_limits and finished_result:
        # Limits that ended the run would end it again at once.
        stop, counters = Spec.parse(stored, source).stop, _get_counters(finished_result)
        reached_limits = {*get_reached_limits(stop, counters), finished_result["stopped_by"]}
        changes = {f"stop.{name}": None for name in reached_limits - extended_limits} | changes
    spec = Spec.parse(apply_overrides(stored, changes), source)
    if extended_limits and metadata.result:
        reports_success = any(name.endswith("/success_rate") for name in metric_names)
        _check_extension(spec, metadata.result, metadata.is_finished(), reports_success)
    session = Session.reopen(storage, metadata, spec, changes, ARTIFACTS)
    if has_work := bool(extended_limits) or not metadata.is_finished():
        check_stored_code_trusted([spec], source, trust_pickles)
        _check_checkpoints(storage, metadata, spec, rows)
        _check_spec(spec, source, is_resumed=True)
    with session:
        if has_work:
            _start_ray(spec, source, session)
        with session.resume(changes, partial(store_spec, spec), has_work):
            if has_work:
                run_training(spec, storage, metadata, session.tracker, progress)


def _check_extension(
    spec: Spec, result: dict[str, Any], is_finished: bool, reports_success: bool
) -> None:
    """An unfinished extension accepts a limit that was already reached, which ends it."""
    if is_finished and (reached_limits := get_reached_limits(spec.stop, _get_counters(result))):
        count = _get_counters(result)[reached_limits[0]]
        raise InputError(
            f"stop.{reached_limits[0]} counts from the start, and {count:,.0f} are done"
        )
    for name in spec.stop.quality or {}:
        if not reports_success and get_metric(result["evaluation"], name) is None:
            raise InputError(f"stop.quality: {spec.task.name} reports no {name}")


def _check_checkpoints(
    storage: RunStorage, metadata: RunMetadata, spec: Spec, rows: list[MetricsRow]
) -> None:
    is_expected = metadata.result is not None
    if metadata.location is None and rows:
        # This metadata predates the checkpoint marker. A run saves when interrupted, and when due.
        seconds = (rows[-2]["time"] - rows[0]["time"]) / 1000 if len(rows) > 1 else 0
        is_expected |= metadata.status == "KILLED" or seconds > spec.checkpoint.every_seconds
    spec_location = f"{storage.location}/{SPEC_FILE}"
    remedy = f"start a new run: wayout train {shlex.quote(spec_location)}"
    if is_uri(spec_location):
        remedy = f"start a new run from a local copy of {spec_location} and its plan"
    if not verify_checkpoints(storage, is_expected, remedy):
        logging.getLogger("wayout").warning(
            "%s ended before its first checkpoint, so training starts at step 0", storage.location
        )


def _get_counters(result: dict[str, Any]) -> dict[str, Any]:
    keys = {"steps": "env_steps", "episodes": "episodes", "seconds": "train_seconds"}
    return {name: result[key] for name, key in keys.items()}


def _check_spec(spec: Spec, source: str, is_resumed: bool = False) -> None:
    if not get_cluster_address():
        check_cpus(spec.resources.get_runner_cpu_count(), get_local_cpu_count(), source)
    if (threads := spec.algorithm.get_learner_cpu_count()) > get_local_cpu_count():
        raise InputError(
            f"{source}: algorithm.threads: {threads} is more than {get_local_cpu_count()} CPUs"
        )
    validate_spec(spec, source, is_resumed=is_resumed)


def _start_ray(spec: Spec, source: str, stack: ExitStack) -> None:
    """Starts Ray if the run needs it, and resolves `resources.runners: auto`."""
    resources = spec.resources
    stack.enter_context(silence_ray())
    if resources.runners == "auto" and get_local_cpu_count() < 2 and not get_cluster_address():
        resources.runners = 0
    # Ray's start-up mostly waits, so torch is imported concurrently.
    with ThreadPoolExecutor(1) as executor:
        torch_import = executor.submit(importlib.import_module, "torch")
        if resources.runners or resources.gpus or spec.algorithm.needs_ray or get_cluster_address():
            stack.enter_context(ray_session())
            cpu_count = get_cluster_resource("CPU")
            if resources.runners == "auto":
                resources.runners = int(cpu_count >= 1 + resources.cpus_per_runner)
            check_cpus(resources.get_runner_cpu_count(), cpu_count, source)
    if resources.gpus and not torch_import.result().cuda.is_available():
        raise InputError(f"{source}: resources.gpus: torch finds no GPU on this machine")
    importlib.import_module("wayout.algos.rllib.algorithm")
