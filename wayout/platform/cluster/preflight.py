"""The preflight job, which checks from inside the cluster that the main job can run."""

import json
import sys
from contextlib import suppress
from typing import Any

from wayout.algos.rllib.ray_logging import silence_ray
from wayout.common.errors import InputError
from wayout.common.imports import check_imports_allowed
from wayout.platform.cluster.job_package import JobPackage
from wayout.platform.config.loader import SPEC_FILE, load_spec, parse_overrides
from wayout.platform.config.validation import check_cpus
from wayout.platform.resume import check_changes
from wayout.platform.storage.locations import open_storage
from wayout.platform.storage.run_metadata import read_run_metadata
from wayout.platform.tracking.store import check_reachable_by_jobs, resolve_tracking_uri
from wayout.platform.tracking.tracker import Tracker
from wayout.platform.training.ray_session import get_cluster_resource, ray_session
from wayout.platform.tuning.definition import check_resources, load_sweep, read_stored_sweep

RESULT_PREFIX = "wayout preflight: "
PROXIED_ARTIFACT_SCHEMES = ("mlflow-artifacts:", "http://", "https://")


def check_job(job_package: JobPackage) -> dict[str, Any]:
    """Checks the storage, tracking server and resources, or raises InputError.

    Returns the job's `modules`, `tasks` and driver `gpus`. For a resume, only the cluster can read
    them.
    """
    from wayout.platform.storage.shared import check_shared_storage

    storage, previous_uri = open_storage(job_package.out or job_package.target), None
    if job_package.command == "resume":
        metadata, changes = read_run_metadata(storage), parse_overrides(job_package.overrides)
        check_changes(metadata, changes)
        storage.pull(SPEC_FILE)
        sweep = read_stored_sweep(storage, changes) if metadata.kind == "sweep" else None
        spec = sweep.base if sweep else load_spec(storage.path / SPEC_FILE, changes)
        previous_uri = metadata.tracking_uri
    else:
        storage.check_unused()
        sweep = load_sweep(job_package.target, {}) if job_package.command == "sweep" else None
        spec = sweep.base if sweep else load_spec(job_package.target)
    uri = resolve_tracking_uri(spec.tracking.uri, previous_uri)
    check_reachable_by_jobs(uri)
    with Tracker(uri, spec.tracking.experiment) as tracker, silence_ray(), ray_session():
        if sweep:
            check_resources(sweep, get_cluster_resource("CPU"), get_cluster_resource("GPU"))
        else:
            check_cpus(
                spec.resources.get_runner_cpu_count(), get_cluster_resource("CPU"), spec.name
            )
            if spec.resources.gpus > get_cluster_resource("GPU"):
                raise InputError("resources.gpus: the cluster has no GPU")
        try:
            check_shared_storage(storage)
        finally:
            with suppress(OSError):
                storage.path.rmdir()  # if it is empty, the check created it
        tracker.wait_until_ready()
    if not tracker.artifact_location.startswith(PROXIED_ARTIFACT_SCHEMES):
        raise InputError(
            f"the experiment '{spec.tracking.experiment}' keeps artifacts at "
            f"{tracker.artifact_location}, which jobs cannot write through the server; start "
            "`mlflow server` with --artifacts-destination, and set a new tracking.experiment"
        )
    specs = [trial_spec for _, trial_spec in sweep.iter_boundary_specs()] if sweep else [spec]
    modules = {module for trial_spec in specs for module in trial_spec.get_user_modules()}
    # Checked before the submitting process imports the modules to find their files.
    if job_package.command == "resume":
        check_imports_allowed(modules, storage.location, job_package.allow_imports)
    return {
        "modules": sorted(modules),
        "tasks": sorted({trial_spec.task.name for trial_spec in specs}),
        "gpus": 0 if sweep else spec.resources.gpus,
    }


if __name__ == "__main__":
    try:
        result = check_job(JobPackage(**json.loads(sys.argv[1])))
    except (InputError, OSError) as error:
        result = {"error": str(error)}
    print(f"\n{RESULT_PREFIX}{json.dumps(result)}")
