"""Checks a stored sweep's files before it is resumed."""

import logging

from wayout.common.errors import InputError
from wayout.platform.config.loader import SPEC_FILE, SPEC_FILES
from wayout.platform.evaluation.report import PLOT_DIRECTORY
from wayout.platform.storage.checkpoints import verify_checkpoints
from wayout.platform.storage.local import RunStorage
from wayout.platform.storage.metrics_log import METRICS_FILE
from wayout.platform.storage.policies import POLICY_DIRECTORY, POLICY_FILE
from wayout.platform.storage.run_metadata import RunMetadata
from wayout.platform.tracking.recovery import ArtifactSet, verify_artifacts
from wayout.platform.tuning.definition import Sweep
from wayout.platform.tuning.trial_store import (
    TERMINAL_STATUSES,
    TRIAL_STORE_FILE,
    TRIALS_DIRECTORY,
    TrialRecord,
    TrialStore,
    get_seed_prefixes,
    get_trial_storage,
)


def list_trial_artifacts(sweep: Sweep) -> list[str]:
    """Returns the paths of a trial's artifacts, relative to its directory."""
    prefixes = get_seed_prefixes(sweep.settings.seeds)
    outputs = [prefix + name for prefix in prefixes for name in (POLICY_DIRECTORY, PLOT_DIRECTORY)]
    return [*SPEC_FILES, *outputs]


def list_terminal_trial_artifacts(
    storage: RunStorage, sweep: Sweep, trial_store: TrialStore
) -> list[str]:
    """Returns the artifact paths of the trials in a terminal status, relative to `storage`."""
    prefixes = [_get_prefix(storage, record) for record in trial_store.get_terminal_trials()]
    return [prefix + name for prefix in prefixes for name in list_trial_artifacts(sweep)]


def verify_trials(storage: RunStorage, metadata: RunMetadata, sweep: Sweep) -> TrialStore:
    """Verifies each trial's artifacts and checkpoints, and returns the trial store."""
    if TRIAL_STORE_FILE not in storage.list_names() and (
        metadata.result or storage.get_child(TRIALS_DIRECTORY).list_names()
    ):
        raise InputError(
            f"{storage.location}/{TRIAL_STORE_FILE}: is missing, so every trial would be "
            "overwritten. Restore it from a backup, or start a new sweep"
        )
    trial_store = TrialStore.read(storage)
    pending_numbers = trial_store.get_pending_trial_numbers(sweep)
    for record in trial_store.entries.values():
        _verify_trial(storage, metadata, sweep, record, record.number in pending_numbers)
    return TrialStore.read(storage)  # it reads policy files, which may have been restored


def _verify_trial(
    storage: RunStorage, metadata: RunMetadata, sweep: Sweep, record: TrialRecord, will_run: bool
) -> None:
    trial_storage = get_trial_storage(storage, record.number)
    prefixes = get_seed_prefixes(sweep.settings.seeds)
    # Deleting an unfinished trial's directory is the way to train it again from step 0.
    is_reset = will_run and METRICS_FILE not in trial_storage.list_names()
    scored_prefixes = [
        prefix
        for prefix, score in zip(prefixes, record.seed_scores, strict=False)
        if score is not None
    ]
    artifacts = ArtifactSet(
        uid=f"{metadata.uid}-{record.number}",
        prefix=_get_prefix(storage, record),
        names=list_trial_artifacts(sweep),
        essential_names=[] if is_reset else [prefix + POLICY_DIRECTORY for prefix in prefixes],
        required_files=[
            f"{prefix}{POLICY_DIRECTORY}/{name}"
            for prefix in scored_prefixes
            for name in (POLICY_FILE, SPEC_FILE)
        ],
        is_final=record.status in TERMINAL_STATUSES,
    )
    verify_artifacts(storage, metadata, artifacts)
    # Metadata without a location predates the checkpoint marker; its trials saved when stopped.
    was_stopped = (
        metadata.location is None and metadata.status != "RUNNING" and record.status != "lost"
    )
    expects_checkpoint = was_stopped and record.env_steps > 0 and not is_reset
    remedy = f"delete {trial_storage.location} to train that trial again from step 0"
    for prefix in prefixes if will_run else ():
        seed_storage = trial_storage.get_child(prefix)
        if not verify_checkpoints(seed_storage, expects_checkpoint, remedy) and record.env_steps:
            logging.getLogger("wayout").warning(
                "%s has no checkpoint, so it starts at step 0", seed_storage.location
            )


def _get_prefix(storage: RunStorage, record: TrialRecord) -> str:
    return f"{get_trial_storage(storage, record.number).path.relative_to(storage.path).as_posix()}/"
