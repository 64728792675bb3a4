"""`wayout sweep`, and `wayout resume` for a sweep."""

import os
from contextlib import ExitStack
from functools import partial
from typing import Any

from wayout.algos.rllib.ray_logging import silence_ray
from wayout.common.errors import InputError, RunError
from wayout.common.imports import check_imports_allowed
from wayout.common.signals import defer_interrupts
from wayout.platform.config.loader import (
    SPEC_FILE,
    Overrides,
    SpecDict,
    SpecSource,
    parse_overrides,
)
from wayout.platform.config.validation import check_stored_code_trusted, get_local_cpu_count
from wayout.platform.evaluation.agent_loader import BEST_DIRECTORY
from wayout.platform.evaluation.report import PLOT_DIRECTORY
from wayout.platform.storage.local import INPUT_NAMES, RunStorage
from wayout.platform.storage.metrics_log import MetricsLog, read_metrics_rows
from wayout.platform.storage.policies import POLICY_DIRECTORY, POLICY_FILE
from wayout.platform.storage.run_metadata import RunMetadata
from wayout.platform.tracking.recovery import ArtifactSet, verify_artifacts
from wayout.platform.tracking.session import Session
from wayout.platform.tracking.store import NOTE_TAG
from wayout.platform.training.initial_weights import check_initial_weights, fetch_initial_weights
from wayout.platform.training.loop import get_final_metrics
from wayout.platform.training.ray_session import (
    get_cluster_address,
    get_cluster_resource,
    ray_session,
)
from wayout.platform.tuning.child_runs import ChildRuns
from wayout.platform.tuning.definition import (
    SWEEP_FILE,
    Sweep,
    check_resources,
    check_sweep,
    load_sweep,
    read_stored_sweep,
    store_sweep,
)
from wayout.platform.tuning.results import (
    LEADERBOARD_FILE,
    draw_sweep_plots,
    export_best_trial,
    format_leaderboard,
    is_result_outdated,
    write_leaderboard,
)
from wayout.platform.tuning.trial_store import TrialRecord, TrialStore, get_trial_storage
from wayout.platform.tuning.verification import list_terminal_trial_artifacts, verify_trials

ARTIFACTS = [*INPUT_NAMES, LEADERBOARD_FILE, PLOT_DIRECTORY, BEST_DIRECTORY]


def sweep(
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
    """Runs a sweep from a YAML file or a mapping. Returns what `wayout sweep --json` prints.

    The arguments are those of `wayout.train`. `spec` also has a `sweep` section, and a key in
    `overrides` is removed from its search space.
    """
    definition = load_sweep(spec, parse_overrides(overrides, map, exits, seed, init_from))
    session = Session.create("sweep", definition.base.name, definition.base, out, ARTIFACTS)
    trial_store = TrialStore()
    session.user_modules = definition.get_user_modules()
    session.list_child_artifacts = partial(
        list_terminal_trial_artifacts, session.storage, definition, trial_store
    )
    _validate_sweep(definition)
    with fetch_initial_weights(definition.base), session:
        _start_ray(definition, session)
        for trial_spec in definition.iter_structural_specs():
            check_initial_weights(trial_spec)
        _check_storage(session.storage)
        with session.start(
            definition.base, definition.to_params(), partial(store_sweep, definition)
        ) as tags:
            _run_sweep(read_stored_sweep(session.storage, {}), session, trial_store, tags, progress)
        _add_locations(definition, session)
    return session.get_result()


def resume_sweep(
    storage: RunStorage,
    metadata: RunMetadata,
    changes: SpecDict,
    trust_pickles: bool,
    progress: bool,
) -> None:
    """Resumes the sweep in `storage`, which the caller has locked, and sets `metadata.result`.

    A finished sweep is only sent to MLflow again.
    """
    # An unfinished sweep exports its best trial again, so only its inputs are essential.
    essential_policies = [f"{BEST_DIRECTORY}/{POLICY_DIRECTORY}"] if metadata.is_finished() else []
    artifacts = ArtifactSet(
        uid=metadata.uid,
        prefix="",
        names=ARTIFACTS,
        essential_names=[*INPUT_NAMES, *essential_policies],
        required_files=[SWEEP_FILE, *(f"{path}/{POLICY_FILE}" for path in essential_policies)],
        is_final=metadata.is_finished(),
    )
    verify_artifacts(storage, metadata, artifacts)
    definition = read_stored_sweep(storage, changes)
    trial_store = verify_trials(storage, metadata, definition)
    if pending_numbers := trial_store.get_pending_trial_numbers(definition):
        specs = [spec for _, spec in definition.iter_boundary_specs()]
        check_stored_code_trusted(specs, storage.location, trust_pickles)
        _validate_sweep(definition, is_resumed=True)
    elif changes.keys() & {"sweep.trials", "sweep.seconds"}:
        raise InputError(
            "nothing to run: sweep.trials and sweep.seconds are totals, and this sweep has used "
            f"{len(trial_store.entries)} of {definition.settings.get_trial_count()} trials and "
            f"{trial_store.seconds:,.0f} s"
        )
    session = Session.reopen(storage, metadata, definition.base, changes, ARTIFACTS)
    session.user_modules = definition.get_user_modules()
    session.list_child_artifacts = partial(
        list_terminal_trial_artifacts, storage, definition, trial_store
    )
    ended_trials = [
        record for record in trial_store.entries.values() if record.number not in pending_numbers
    ]
    session.deliver_children = partial(_deliver_trials, definition, session, ended_trials)
    has_work = (
        bool(pending_numbers)
        or not metadata.is_finished()
        or is_result_outdated(definition, trial_store, session.get_result())
    )
    if has_work:  # exporting the best trial builds its task and policy
        check_imports_allowed(definition.get_user_modules(), storage.location)
    with session:
        if pending_numbers:
            _start_ray(definition, session)
            _check_storage(storage)
        with session.resume(changes, partial(store_sweep, definition), has_work) as tags:
            if has_work:
                _run_sweep(definition, session, trial_store, tags, progress)
            else:
                leaderboard = trial_store.get_leaderboard(definition)
                session.get_result()["trials"] = leaderboard
                tags[NOTE_TAG] = format_leaderboard(leaderboard, definition.settings.metric)
        _add_locations(definition, session)


def _validate_sweep(sweep: Sweep, is_resumed: bool = False) -> None:
    if not get_cluster_address():
        check_resources(sweep, get_local_cpu_count())
    check_sweep(sweep, is_resumed=is_resumed)


def _start_ray(sweep: Sweep, stack: ExitStack) -> None:
    stack.enter_context(silence_ray())
    stack.enter_context(ray_session())
    check_resources(sweep, get_cluster_resource("CPU"), get_cluster_resource("GPU"))


def _check_storage(storage: RunStorage) -> None:
    from wayout.platform.storage.shared import check_shared_storage

    check_shared_storage(storage)


def _deliver_trials(sweep: Sweep, session: Session, records: list[TrialRecord]) -> None:
    """Sends the trials that ended before this command again, in case MLflow lacks some data."""
    child_runs = ChildRuns(sweep, session.storage, session.metadata, session.tracker)
    for record in records:
        child_runs.close_run(record)


def _run_sweep(
    sweep: Sweep, session: Session, trial_store: TrialStore, tags: dict[str, str], progress: bool
) -> None:
    """Runs the pending trials, writes the results, and sets `session.metadata.result`."""
    from wayout.platform.tuning.table import show_sweep_progress

    storage, metadata, tracker = session.storage, session.metadata, session.tracker
    if trial_store.get_pending_trial_numbers(sweep):
        from wayout.platform.tuning.tuner import run_trials

        child_runs = ChildRuns(sweep, storage, metadata, tracker)
        with (
            defer_interrupts() as is_interrupted,
            show_sweep_progress(sweep, trial_store, progress) as report_trial,
        ):
            run_trials(sweep, storage, trial_store, child_runs, report_trial, is_interrupted)
    tracker.run_pending_callback()  # the files below belong to the previous result
    metric, leaderboard = sweep.settings.metric, trial_store.get_leaderboard(sweep)
    if leaderboard:
        write_leaderboard(leaderboard, metric, storage)
        tags[NOTE_TAG] = format_leaderboard(leaderboard, metric)
    best = export_best_trial(sweep, storage, _select_best_trial(sweep, trial_store))
    draw_sweep_plots(sweep, trial_store, storage)
    steps = sum(record.env_steps for record in trial_store.entries.values())
    # The metrics log skips a step that it has, which would drop a new best trial's metrics.
    steps = max([steps, *(row["step"] + 1 for row in read_metrics_rows(storage.path))])
    rows = MetricsLog(storage.path).append(steps, get_final_metrics(best["evaluation"]))
    tracker.log_metrics(metadata.uid, rows)
    metadata.result = {"metric": metric, "trials": leaderboard, "best": best}


def _add_locations(sweep: Sweep, session: Session) -> None:
    """Adds the paths and MLflow run ids of the trials to the result."""
    storage, tracker, result = session.storage, session.tracker, session.get_result()
    child_runs = ChildRuns(sweep, storage, session.metadata, tracker)
    for trial in result["trials"]:
        trial["run_dir"] = get_trial_storage(storage, trial["trial"]).location
        trial["mlflow_run_id"] = tracker.run_ids.get(child_runs.get_uid(trial["trial"]))
    result["best"] |= {
        name: f"{storage.location}/{BEST_DIRECTORY}/{path}"
        for name, path in (("spec", SPEC_FILE), ("policy", POLICY_DIRECTORY))
    }
    session.metadata.write(storage)


def _select_best_trial(sweep: Sweep, trial_store: TrialStore) -> TrialRecord:
    ranked_trials = trial_store.get_ranked_trials(sweep)
    best_trial = ranked_trials[0] if ranked_trials else None
    if best_trial and best_trial.error:
        raise RunError(
            f"all {len(ranked_trials)} trials failed; trial {best_trial.number}: {best_trial.error}"
        )
    if not best_trial or best_trial.score is None:
        raise RunError(
            f"no trial has a {sweep.settings.metric} yet; resume with a larger sweep.seconds"
        )
    return best_trial
