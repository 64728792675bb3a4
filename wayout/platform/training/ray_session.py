"""A private Ray on loopback, or the cluster that RAY_ADDRESS names."""

import os
import secrets
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from wayout.algos.rllib import ray_patches
from wayout.common.errors import InputError
from wayout.common.signals import defer_sigint_while

CONNECT_TIMEOUT_SECONDS = 5
OBJECT_STORE_BYTES = 200 * 2**20
AGENT_PROCESS_TITLES = ("ray::DashboardAgent", "ray::RuntimeEnvAgent")
USAGE_STATS_DISABLED = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
# Ray has hundreds of variables, and many can disable the token or name another host: an external
# Redis, object spilling to S3, event exporters, a proxy. A private Ray inherits only those that
# start with one of INHERITED_PREFIXES, which affect local resources alone.
RAY_VARIABLE_PREFIXES = ("RAY_", "OTEL_")
INHERITED_PREFIXES = (
    "RAY_TMPDIR",
    "RAY_worker_niceness",
    "RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE",
    "RAY_EXPERIMENTAL_NOSET_",
    "RAY_memory_",
    "RAY_health_check_",
    "RAY_raylet_start_wait_time_s",
    "RAY_worker_register_timeout_seconds",
    "RAY_gcs_server_port_wait_time_s",
    *USAGE_STATS_DISABLED,
)


def get_cluster_address() -> str | None:
    address = os.getenv("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


@contextmanager
def ray_session() -> Iterator[None]:
    """Starts Ray, unless it is running, and on exit shuts down what it started.

    A private Ray listens on loopback alone, takes a token that only this process knows, and
    contacts no other host.
    """
    with ExitStack() as stack:
        stack.enter_context(set_environment(USAGE_STATS_DISABLED))
        import ray

        if not ray.is_initialized():
            if not (address := get_cluster_address()):
                stack.enter_context(_isolate_ray())
            stack.callback(ray.shutdown)
            if address:
                _join_cluster(address)
            else:
                _start_private_ray()
                stack.enter_context(_kill_agents_on_exit())
        yield


@contextmanager
def set_environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """Sets these environment variables in the block, and unsets those whose value is None."""
    previous = {name: os.environ.get(name) for name in values}
    try:
        _set_variables(values)
        yield
    finally:
        _set_variables(previous)


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def _isolate_ray() -> Iterator[None]:
    variables: dict[str, str | None] = {
        name: None
        for name in os.environ
        if name.startswith(RAY_VARIABLE_PREFIXES) and not name.startswith(INHERITED_PREFIXES)
    }
    variables |= {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # Ray's default niceness of 15 starves its workers whenever another process is busy.
        "RAY_worker_niceness": os.getenv("RAY_worker_niceness", "0"),  # noqa: SIM112
        # After a SIGTERM to the process group, `ray.shutdown` would wait 5 s for the dead GCS.
        "RAY_task_events_shutdown_flush_timeout_ms": "100",
    }
    with (
        ExitStack() as cleanup,
        set_environment(variables),
        ray_patches.use_loopback_address(),
        ray_patches.disable_auxiliary_services(),
    ):
        cleanup.callback(_reload_ray_settings)
        _reload_ray_settings()
        yield


def _reload_ray_settings() -> None:
    """Ray's native library caches its environment variables and the token."""
    from ray._raylet import AuthenticationTokenLoader, Config

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def _start_private_ray() -> None:
    from ray._private.utils import get_num_cpus

    # Ray's own count follows a container's CPU quota, but not the affinity mask.
    quota = int(get_num_cpus(override_docker_cpu_warning=True))
    cpu_count = max(min(quota, os.process_cpu_count() or 1), 1)
    existing_children = set(psutil.Process().children())
    try:
        with defer_sigint_while(_is_driver_connecting):
            _init_ray(address="local", num_cpus=cpu_count, object_store_memory=OBJECT_STORE_BYTES)
    except BaseException:
        # `ray.shutdown` does not know the processes of a node that is still starting.
        _kill_ray_processes(set(psutil.Process().children()) - existing_children)
        raise


def _is_driver_connecting() -> bool:
    """An exception in this phase loses the native driver, which then blocks the process's exit."""
    from ray._private.worker import global_worker

    return hasattr(global_worker, "gcs_client") and not hasattr(global_worker, "core_worker")


def _kill_ray_processes(candidates: set[psutil.Process]) -> None:
    """Kills those of `candidates` that run one of Ray's programs, and their descendants."""
    import ray

    for candidate in candidates:
        with suppress(psutil.Error):
            if Path(candidate.exe()).is_relative_to(Path(ray.__file__).resolve().parent):
                candidate.suspend()  # so that it starts no process after the listing
                for process in [*candidate.children(recursive=True), candidate]:
                    with suppress(psutil.Error):
                        process.kill()


@contextmanager
def _kill_agents_on_exit() -> Iterator[None]:
    """Ray's other processes exit with a killed driver; its agents would run for another minute."""
    agent_pids = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "".join(process.cmdline()).strip() in AGENT_PROCESS_TITLES:
                agent_pids.append(str(process.pid))
    # Its standard input closes when this process exits.
    command = ["sh", "-c", 'read line; kill -9 "$@"', "sh", *agent_pids]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def _join_cluster(address: str) -> None:
    from ray.exceptions import AuthenticationError

    if "://" in address:
        raise InputError(
            "RAY_ADDRESS: expected the head node's HOST:PORT; "
            "for a cluster's dashboard address, use `wayout submit`"
        )
    try:
        if address != "auto":
            # Ray itself would retry for minutes.
            head = urlsplit(f"//{address}")
            socket.create_connection(
                (head.hostname, head.port or 0), CONNECT_TIMEOUT_SECONDS
            ).close()
        _init_ray(address=address)
    except AuthenticationError:
        raise InputError(f"RAY_ADDRESS {address}: token refused; set RAY_AUTH_TOKEN") from None
    except (OSError, ValueError) as error:
        raise InputError(f"RAY_ADDRESS {address}: cannot be reached: {error}") from None


def _init_ray(**arguments: Any) -> None:
    import ray

    # Ray replaces the SIGTERM handler with one that calls `sys.exit(SIGTERM)`.
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(include_dashboard=False, log_to_driver=False, configure_logging=False, **arguments)
    except SystemExit as error:
        if error.code == signal.SIGTERM and callable(sigterm_handler):
            sigterm_handler(signal.SIGTERM, None)
        raise
    finally:
        if threading.current_thread() is threading.main_thread() and sigterm_handler is not None:
            signal.signal(signal.SIGTERM, sigterm_handler)


def get_cluster_resource(resource: str) -> float:
    import ray

    return ray.cluster_resources().get(resource, 0.0)
