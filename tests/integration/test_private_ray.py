import ipaddress
import os
import re
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest
import ray
from support import (
    WAYOUT,
    are_equal,
    find_children_by_title,
    find_free_port,
    get_live_processes,
    read_weights,
    run_wayout,
    start_background_process,
    wait_until,
)
from toy_envs import make_guess_spec

import wayout
from wayout.common.files import dump_yaml
from wayout.platform.storage.metrics_log import read_metrics_rows


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def write_remote_training_command(spec):
    Path("spec.yaml").write_text(dump_yaml(spec))
    return WAYOUT, "train", "spec.yaml", "resources.runners=1", "--out", "run"


def test_private_ray_uses_only_loopback_leaves_no_process_and_matches_local_run(store):
    # With strace, every address that a process uses is recorded; without, only open sockets.
    trace = ["strace", "-f", "--seccomp-bpf", "-o", "trace", "-e", "bind,connect,sendto,sendmmsg"]
    processes, addresses = set(), set()
    tokens = set()
    # Nothing listens on that port, so an inherited Redis address would fail the run.
    exported = {"RAY_AUTH_MODE": "disabled", "RAY_REDIS_ADDRESS": f"127.0.0.1:{find_free_port()}"}
    with start_background_process(
        *trace * bool(shutil.which("strace")),
        *write_remote_training_command(make_guess_spec()),
        env=os.environ | exported,
    ) as driver:
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for process in [driver, *driver.children(recursive=True)]:
                    processes.add(process)
                    if process.name() == "gcs_server" and (variables := process.environ()):
                        tokens.add((variables["RAY_AUTH_MODE"], len(variables["RAY_AUTH_TOKEN"])))
                    for connection in process.net_connections():
                        addresses |= {
                            endpoint.ip
                            for endpoint in (connection.laddr, connection.raddr)
                            if endpoint
                        }
            time.sleep(0.2)
        assert driver.returncode == 0
        assert len(processes) > 4
        assert tokens == {("token", 64)}
        assert not get_live_processes(processes)
        assert "ray" not in driver.read_output().lower()
    if Path("trace").exists():
        address_pattern = r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"'
        addresses |= set(re.findall(address_pattern, Path("trace").read_text()))
    assert addresses
    assert not [address for address in addresses if not is_loopback(address)]
    wayout.train(make_guess_spec(), out="local")
    assert are_equal(read_weights("run"), read_weights("local"))


def test_killed_runner_is_replaced_and_killed_driver_stops_ray(store):
    with start_background_process(
        *write_remote_training_command(make_guess_spec(10**6, step_delay=0.001))
    ) as driver:
        wait_until(lambda: len(read_metrics_rows(Path("run"))) > 3)
        (runner,) = find_children_by_title(driver, "ray::BatchedEnvRunner")
        assert runner.nice() == driver.nice()
        runner.kill()
        row_count = len(read_metrics_rows(Path("run")))
        wait_until(lambda: len(read_metrics_rows(Path("run"))) > row_count + 5)
        processes = driver.children(recursive=True)
        driver.kill()
        wait_until(lambda: not get_live_processes(processes), 30)
    assert store.get_run("run").info.status == "KILLED"


def test_remote_runner_exception_fails_the_run(store):
    process = run_wayout(
        *write_remote_training_command(make_guess_spec(fault="raise", fault_step=300))[1:],
        fork=True,
    )
    assert process.returncode == 1
    assert process.stderr.endswith("runner 1 raised ZeroDivisionError: the simulator broke\n")


def test_unreachable_cluster_address_is_reported(store, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{find_free_port()}")
    with pytest.raises(wayout.InputError, match=r"RAY_ADDRESS .* cannot be reached"):
        wayout.train(make_guess_spec())


@pytest.fixture
def ray_init(monkeypatch):
    """Replaces `ray.init`, so that `ray_session` starts no Ray process."""
    monkeypatch.setattr(ray, "init", replacement := mock.Mock())
    return replacement


def test_private_ray_inherits_only_local_settings_and_restores_the_rest(ray_init, monkeypatch):
    from ray._raylet import AuthenticationMode, get_authentication_mode

    removed = ["RAY_AUTH_TOKEN_PATH", "RAY_REDIS_ADDRESS", "RAY_object_spilling_config"]
    removed += ["RAY_OVERRIDE_RESOURCES", "RAY_JOB_CONFIG_JSON_ENV_VAR", "OTEL_SERVICE_NAME"]
    exported = dict.fromkeys(removed, "{}") | {"RAY_TMPDIR": "scratch"}
    exported |= {"RAY_AUTH_MODE": "disabled", "RAY_AUTH_TOKEN": "known"}
    with monkeypatch.context() as patches:
        for name, value in exported.items():
            patches.setenv(name, value)
        with wayout.ray_session():
            assert get_authentication_mode() == AuthenticationMode.TOKEN
            assert os.environ["RAY_AUTH_TOKEN"] != "known"
            assert (os.environ["RAY_TMPDIR"], os.environ.keys() & removed) == ("scratch", set())
        assert get_authentication_mode() == AuthenticationMode.DISABLED
        assert exported.items() <= os.environ.items()
    with wayout.ray_session():  # clears Ray's cache of the exported variables
        pass


@pytest.mark.parametrize(("affinity", "quota", "expected"), [(1, 8, 1), (8, 2, 2), (8, 0, 1)])
def test_private_ray_has_the_cpus_that_the_process_may_use(
    ray_init, monkeypatch, affinity, quota, expected
):
    monkeypatch.setattr(os, "process_cpu_count", lambda: affinity)
    monkeypatch.setattr(ray._private.utils, "get_num_cpus", lambda **_: quota)
    with wayout.ray_session():
        assert ray_init.call_args.kwargs["num_cpus"] == expected


def test_sigterm_during_the_start_of_ray_reaches_the_previous_handler(ray_init):
    def raise_sigterm(**_):
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(number))  # as `ray.init` does
        signal.raise_signal(signal.SIGTERM)

    ray_init.side_effect = raise_sigterm
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), wayout.ray_session():
            pass
        assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def test_sigint_is_deferred_until_the_native_driver_exists(ray_init, monkeypatch):
    worker, phases = ray._private.worker.global_worker, []

    def connect_driver(**_):
        with monkeypatch.context() as patches:
            patches.setattr(worker, "gcs_client", object(), raising=False)
            signal.raise_signal(signal.SIGINT)
            phases.append("connected")
            patches.setattr(worker, "core_worker", object(), raising=False)
            time.sleep(30)

    ray_init.side_effect = connect_driver
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), wayout.ray_session():
            pass
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert phases == ["connected"]
