"""Each test shows Ray's behavior without a patch, then with it. None of them starts Ray.

If the first half fails after an upgrade of Ray, remove the patch. If the second fails, repair it.
"""

import ast
import inspect
import ipaddress
import textwrap
from pathlib import Path
from unittest import mock

import pytest
import ray
import torch
from ray._private import node, parameter, ray_constants, services, utils, worker
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils.framework import get_device
from ray.tune.execution import class_cache
from ray.tune.trainable import trainable

from wayout.algos.rllib import ray_patches


def find_calls(function, name):
    """The source of each `if` test around a call of `name` in `function`; one list per call."""

    def visit(tree, conditions):
        if isinstance(tree, ast.Call) and ast.unparse(tree.func).endswith(name):
            yield conditions
        for child in ast.iter_child_nodes(tree):
            is_guarded = isinstance(tree, ast.If) and child is not tree.test
            yield from visit(
                child, [*conditions, ast.unparse(tree.test)] if is_guarded else conditions
            )

    return list(visit(ast.parse(textwrap.dedent(inspect.getsource(function))), []))


def test_ray_replaces_loopback_with_the_lan_address(monkeypatch):
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda *_: "LAN")
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)  # the default on Linux
    monkeypatch.setenv(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, "0")

    def get_addresses():
        return [services.resolve_ip_for_localhost("127.0.0.1"), ray.util.get_node_ip_address()]

    assert get_addresses() == ["LAN", "LAN"]
    with ray_patches.use_loopback_address():
        assert all(ipaddress.ip_address(address).is_loopback for address in get_addresses())


@pytest.mark.parametrize("method", ["start_api_server", "start_monitor", "start_log_monitor"])
def test_ray_init_starts_a_service_without_the_dashboard(method):
    init_source = inspect.getsource(worker.init)
    assert "no_monitor" not in init_source and "include_log_monitor" not in init_source
    head = mock.MagicMock(_gcs_address=None, _gcs_client=None, head=True)
    head.get_resource_and_label_spec().labels = {}
    head._ray_params = parameter.RayParams(include_dashboard=False)
    # `Node.__init__` gives an unset parameter this value.
    assert "include_log_monitor=True" in inspect.getsource(node.Node.__init__)
    head._ray_params.update_if_absent(include_log_monitor=True)
    with mock.patch.object(services, "determine_plasma_store_config", return_value=(0, 0, 0)):
        node.Node.start_head_processes(head)
        node.Node.start_ray_processes(head)
    getattr(head, method).assert_called_once()
    assert find_calls(getattr(node.Node, method), f"services.{method}") == [[]]
    with ray_patches.disable_auxiliary_services():
        assert isinstance(getattr(node.Node, method), mock.Mock)


def test_api_server_queries_cloud_metadata_with_usage_statistics_disabled():
    from ray._common.usage import usage_lib
    from ray.dashboard.modules.usage_stats.usage_stats_head import UsageStatsHead

    assert find_calls(UsageStatsHead.run, "get_cluster_config_to_report") == [[]]
    assert find_calls(usage_lib.get_cluster_config_to_report, "get_cloud_from_metadata_requests")


def test_dashboard_agent_is_minimal_only_if_its_libraries_are_missing():
    condition = "ray._private.utils.get_dashboard_dependency_error() is not None"
    tree = ast.parse(inspect.getsource(services.start_raylet))
    conditions = [
        ast.unparse(branch.test)
        for branch in ast.walk(tree)
        if isinstance(branch, ast.If) and "'--minimal'" in ast.unparse(branch)
    ]
    assert conditions == [condition]
    with ray_patches.disable_auxiliary_services():
        assert utils.get_dashboard_dependency_error() is not None


def test_ray_prints_error_broadcasts_without_log_to_driver(capsys):
    assert find_calls(worker.connect, "listener_thread.start") == [["mode == SCRIPT_MODE"]]

    def broadcast_error(message):
        driver, stopped = mock.MagicMock(), mock.Mock()
        stopped.is_set.side_effect = [False, True]
        driver.gcs_error_subscriber.poll.return_value = (
            0,
            {"job_id": None, "error_message": message},
        )
        with mock.patch.object(worker, "_internal_kv_initialized", return_value=False):
            worker.listen_error_messages(driver, stopped)
        return message in capsys.readouterr().out

    assert broadcast_error("the first failure")
    with ray_patches.discard_driver_messages():
        assert not broadcast_error("a later problem")


def test_env_runner_group_puts_its_config_even_without_remote_runners():
    def create_group():
        EnvRunnerGroup(config=AlgorithmConfig().env_runners(num_env_runners=0), _setup=False)

    with mock.patch.object(ray, "put") as put:
        create_group()
        put.assert_called_once()
        with ray_patches.pass_config_by_value():
            create_group()
        put.assert_called_once()
    assert not ray.is_initialized()


def test_selecting_a_gpu_starts_ray(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(ray, "init", mock.Mock(side_effect=RuntimeError("ray.init was called")))
    with pytest.raises(RuntimeError, match=r"ray\.init was called"):
        get_device(AlgorithmConfig(), 1)
    with ray_patches.select_gpu_without_ray(), mock.patch.object(torch, "device") as device_class:
        get_device(AlgorithmConfig(), 1)
    device_class.assert_called_once_with(0)


def test_trainable_creates_a_directory_outside_tune(monkeypatch, tmp_path):
    monkeypatch.setattr(trainable, "DEFAULT_STORAGE_PATH", str(tmp_path / "ray_results"))
    with ray_patches.use_loopback_address():
        assert Path(trainable.Trainable().logdir).parent == tmp_path / "ray_results"
        with ray_patches.redirect_log_directory(str(tmp_path / "logs")):
            assert Path(trainable.Trainable().logdir).parent == tmp_path / "logs"


def test_tune_copies_credentials_into_the_runtime_env(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")

    def get_runtime_variables():
        with mock.patch.object(ray, "remote") as remote:
            class_cache._ActorClassCache().get(object)
        return remote.call_args.kwargs["runtime_env"]["env_vars"]

    assert "secret" in get_runtime_variables().values()
    with ray_patches.exclude_credentials_from_runtime_env():
        assert "secret" not in get_runtime_variables().values()
