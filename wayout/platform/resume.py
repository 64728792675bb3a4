"""`wayout resume`: continues a run or a sweep."""

import os
from collections.abc import Iterable
from typing import Any

from wayout.common.errors import InputError
from wayout.common.imports import allow_modules
from wayout.platform.config.loader import Overrides, SpecDict, flatten_dict, parse_overrides
from wayout.platform.storage.locations import open_storage
from wayout.platform.storage.run_metadata import RunMetadata, read_run_metadata

# Changing any other key would contradict the params that the run has logged.
MUTABLE_KEY_PREFIXES = {
    "run": ("stop.", "checkpoint.", "tracking.uri"),
    "sweep": ("sweep.trials", "sweep.seconds", "sweep.concurrency", "tracking.uri"),
}


def resume(
    run: str | os.PathLike,
    overrides: Overrides = (),
    *,
    trust_pickles: bool = False,
    allow_imports: Iterable[str] = (),
    progress: bool = True,
) -> dict[str, Any]:
    """Continues a run or a sweep. New limits, such as `stop.steps`, extend a finished one.

    `allow_imports` are the users' modules that the stored spec may import. Returns what
    `wayout resume --json` prints.
    """
    storage, changes = open_storage(run), flatten_dict(parse_overrides(overrides))
    check_changes(read_run_metadata(storage), changes)
    with storage.acquire_lock(), allow_modules(allow_imports):
        metadata = read_run_metadata(storage)
        if metadata.kind == "run":
            from wayout.platform.training.command import resume_run

            resume_run(storage, metadata, changes, trust_pickles, progress)
        else:
            from wayout.platform.tuning.command import resume_sweep

            resume_sweep(storage, metadata, changes, trust_pickles, progress)
    assert metadata.result is not None
    return metadata.result


def check_changes(metadata: RunMetadata, changes: SpecDict) -> None:
    if (allowed := MUTABLE_KEY_PREFIXES.get(metadata.kind)) is None:
        raise InputError(f"a {metadata.kind} is not resumed; run its command again")
    for key in changes:
        if not key.startswith(allowed):
            names = ", ".join(name + "*" if name.endswith(".") else name for name in allowed)
            raise InputError(f"{key}: a resumed {metadata.kind} can change only {names}")
