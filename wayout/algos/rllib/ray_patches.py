"""Every patch of Ray's internals. Ray has no argument or environment variable for any of them.

`tests/algos/rllib/test_ray_patches.py` checks the reason for each patch against the installed Ray.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from unittest import mock


@contextmanager
def use_loopback_address() -> Iterator[None]:
    """Makes the loopback address this node's address, unless Ray is running and has one.

    Ray finds the LAN address by opening a socket toward a public server, and substitutes it for
    127.0.0.1. It reads the environment variable that disables this only when it is imported.
    """
    from ray._private import ray_constants

    with mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


@contextmanager
def disable_auxiliary_services() -> Iterator[None]:
    """Makes `ray.init` omit the services that `include_dashboard=False` leaves enabled."""
    from ray._private import node, utils

    with (
        # The API server queries cloud metadata addresses even with usage statistics disabled.
        mock.patch.object(node.Node, "start_api_server"),
        # The autoscaler and the log monitor are unused, and each is a Python process to start.
        mock.patch.object(node.Node, "start_monitor"),
        mock.patch.object(node.Node, "start_log_monitor"),
        # In its minimal mode, the dashboard agent runs no HTTP server and starts sooner.
        mock.patch.object(utils, "get_dashboard_dependency_error", ImportError),
    ):
        yield


@contextmanager
def discard_driver_messages() -> Iterator[None]:
    """Ray prints its error broadcasts on standard output even with `log_to_driver=False`."""
    from ray._private import worker

    with mock.patch.object(worker, "print_to_stdstream", lambda *_, **__: None):
        yield


@contextmanager
def pass_config_by_value() -> Iterator[None]:
    """Keeps `EnvRunnerGroup` from putting its config in the object store.

    `ray.put` starts Ray even for a local runner, and a remote runner cannot be restarted once the
    stored config is lost.
    """
    import ray

    with mock.patch.object(ray, "put", lambda value: value):
        yield


@contextmanager
def select_gpu_without_ray() -> Iterator[None]:
    """RLlib asks Ray for this process's GPUs, which starts Ray with its default services."""
    import ray
    from ray.air._internal import torch_utils

    with (
        nullcontext()
        if ray.is_initialized()
        else mock.patch.object(torch_utils, "get_devices", list)
    ):
        yield


@contextmanager
def redirect_log_directory(parent_directory: str) -> Iterator[None]:
    """Outside Tune, every `Trainable` creates an empty directory in `~/ray_results`."""
    from ray.tune.trainable import trainable

    with mock.patch.object(trainable, "DEFAULT_STORAGE_PATH", parent_directory):
        yield


@contextmanager
def exclude_credentials_from_runtime_env() -> Iterator[None]:
    """Tune copies the AWS credentials into each actor's runtime environment, which Ray logs."""
    from ray.tune.execution import class_cache

    names = {name for name in class_cache.ENV_VARS_TO_PROPAGATE if not name.startswith("AWS_")}
    with mock.patch.object(class_cache, "ENV_VARS_TO_PROPAGATE", names):
        yield
