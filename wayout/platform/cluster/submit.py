"""`wayout submit`: runs a command as a job, through Ray's Jobs API."""

import asyncio
import json
import logging
import os
import shlex
import sys
import tempfile
import time
from dataclasses import asdict
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import urlopen

from wayout.common.errors import EXIT_BAD_INPUT, EXIT_FAILED, EXIT_INTERRUPTED, InputError, RunError
from wayout.platform.cluster import interpreter, preflight
from wayout.platform.cluster.job_package import (
    JobPackage,
    build_job_package,
    copy_package,
    copy_user_modules,
)
from wayout.platform.tracking.provenance import ORIGIN_VARIABLE, get_origin_tags
from wayout.platform.training.ray_session import USAGE_STATS_DISABLED

if TYPE_CHECKING:
    from ray.job_submission import JobDetails, JobSubmissionClient

CONNECT_TIMEOUT_SECONDS = 5
POLL_INTERVAL_SECONDS = 0.3
# Ray stores and shows a job's environment, so these include no credential.
FORWARDED_VARIABLES = (
    "MLFLOW_TRACKING_URI",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_REGION",
)
# After `ray job stop`, a job has this many seconds to write a checkpoint.
STOP_TIMEOUT_ENVIRONMENT = {"RAY_JOB_STOP_WAIT_TIME_S": "30"}


def submit_command(address: str, command: str, options: dict[str, Any], wait: bool) -> int:
    """Submits `command`, whose parsed parameters are `options`. Returns the exit status."""
    address = _validate_address(address)
    with tempfile.TemporaryDirectory(prefix="wayout-") as temporary_directory:
        (working_directory := Path(temporary_directory, "work")).mkdir()
        job_package = build_job_package(command, options, working_directory)
        logging.disable(logging.INFO)  # Ray's client logs each upload
        client = _connect_client(address)
        package_directory = copy_package(Path(temporary_directory))
        requirements = _run_preflight(
            client, job_package, _build_runtime_env(working_directory, package_directory)
        )
        copy_user_modules(requirements["tasks"], requirements["modules"], working_directory)
        as_json = bool(options["as_json"])
        arguments = job_package.format_arguments() + " --json" * as_json
        job_id = client.submit_job(
            entrypoint=f"exec {interpreter.PYTHON_COMMAND} -m wayout {arguments}",
            runtime_env=_build_runtime_env(working_directory, package_directory),
            entrypoint_num_gpus=requirements["gpus"] or None,
        )
    print(
        f"Submitted {job_id}; results go to {job_package.out or job_package.target}",
        file=sys.stderr,
    )
    if not wait:
        print(json.dumps({"job_id": job_id}) if as_json else job_id)
        return 0
    try:
        return _follow_job(client, job_id, as_json)
    except BaseException as error:
        stop_command = shlex.join(["ray", "job", "stop", "--address", address, job_id])
        error.add_note(f"The job is still running. To stop it: {stop_command}")
        raise


def _validate_address(address: str) -> str:
    """Returns the dashboard URL. Raises InputError if it is malformed or would leak a password."""
    address = address if "://" in address else f"http://{address}"
    try:
        parts = urlsplit(address)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_http = False
    if not is_http:
        raise InputError("--address: expected the cluster's dashboard, such as http://head:8265")
    for url in (address, *(os.getenv(name, "") for name in FORWARDED_VARIABLES)):
        if "@" in urlsplit(url).netloc:
            raise InputError(
                "an address with a user or password would be stored with the job; set Ray's token "
                "in RAY_AUTH_TOKEN, and MLflow's and S3's credentials on the cluster's nodes"
            )
    return address.rstrip("/")


def _connect_client(address: str) -> JobSubmissionClient:
    # Ray's client has no timeout, and requires a token even if the cluster does not.
    try:
        with urlopen(
            f"{address}/api/authentication_mode", timeout=CONNECT_TIMEOUT_SECONDS
        ) as response:
            mode = str(json.load(response)["authentication_mode"])
    except HTTPError, HTTPException, ValueError, LookupError, TypeError:
        raise InputError(f"--address {address}: not a Ray dashboard (usually port 8265)") from None
    except OSError as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"--address {address}: cannot be reached: {cause}") from None
    # Ray's address variables would take precedence over `address`.
    os.environ.update(RAY_AUTH_MODE=mode, RAY_ADDRESS="", RAY_API_SERVER_ADDRESS="")
    from ray.exceptions import AuthenticationError
    from ray.job_submission import JobSubmissionClient

    try:
        return JobSubmissionClient(address)
    except AuthenticationError:
        raise InputError(
            f"--address {address}: the token is missing or wrong; set RAY_AUTH_TOKEN to what "
            "`ray get-auth-token` prints on the head node"
        ) from None


def _build_runtime_env(working_directory: Path, package_directory: Path) -> dict[str, Any]:
    from ray._private.ray_constants import WORKER_PROCESS_SETUP_HOOK_ENV_VAR as HOOK

    variables = {name: os.environ[name] for name in FORWARDED_VARIABLES if os.getenv(name)}
    # Given as `worker_process_setup_hook`, it would not run before the job's shell does.
    variables[HOOK] = f"{interpreter.__name__}.{interpreter.export_python_path.__name__}"
    variables[ORIGIN_VARIABLE] = json.dumps(get_origin_tags())
    return {
        # Separate from the working directory, so that nodes cache it and its compiled kernels.
        "py_modules": [str(package_directory)],
        **({"working_dir": str(working_directory)} if any(working_directory.iterdir()) else {}),
        "env_vars": variables | USAGE_STATS_DISABLED | STOP_TIMEOUT_ENVIRONMENT,
    }


def _run_preflight(
    client: JobSubmissionClient, job_package: JobPackage, runtime_env: dict[str, Any]
) -> dict[str, Any]:
    print("Checking the cluster's storage, tracking and CPUs...", file=sys.stderr)
    argument = shlex.quote(json.dumps(asdict(job_package)))
    entrypoint = f"exec {interpreter.PYTHON_COMMAND} -m {preflight.__name__} {argument}"
    job_id = client.submit_job(entrypoint=entrypoint, runtime_env=runtime_env)
    job_info, log = _wait_for_job(client, job_id), client.get_job_logs(job_id)
    client.delete_job(job_id)
    if preflight.RESULT_PREFIX not in log:
        raise RunError(
            f"{job_info.message}\nWayout cannot start on the cluster; does every node have its "
            "dependencies, at the versions in constraints.txt?"
        )
    response = json.loads(log.rsplit(preflight.RESULT_PREFIX, 1)[1].splitlines()[0])
    if "error" in response:
        raise InputError(response["error"])
    return response


def _wait_for_job(client: JobSubmissionClient, job_id: str) -> JobDetails:
    while not (job_info := client.get_job_info(job_id)).status.is_terminal():
        time.sleep(POLL_INTERVAL_SECONDS)
    return job_info


def _follow_job(client: JobSubmissionClient, job_id: str, as_json: bool) -> int:
    """Streams the job's logs until it ends, and returns the exit status."""

    async def print_logs() -> None:
        async for text in client.tail_job_logs(job_id):
            print(text, end="", file=sys.stderr if as_json else sys.stdout, flush=True)

    try:
        asyncio.run(print_logs())
        job_info = _wait_for_job(client, job_id)
    except Exception as error:
        raise RunError(f"the connection to the cluster was lost ({error})") from None
    if job_info.status == "SUCCEEDED":
        if as_json:
            lines = client.get_job_logs(job_id).splitlines()
            print([line for line in lines if line.startswith('{"')][-1])
        return 0
    if job_info.driver_exit_code is None:
        print(f"The job is {job_info.status.lower()}: {job_info.message}", file=sys.stderr)
    if job_info.status == "STOPPED":
        return EXIT_INTERRUPTED
    exit_code = job_info.driver_exit_code
    return exit_code if exit_code in (EXIT_BAD_INPUT, EXIT_INTERRUPTED) else EXIT_FAILED
