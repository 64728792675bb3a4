"""A head and a worker node, an MLflow server and an S3 server, all started by the tests.

`make test-cluster` runs them in a network namespace with no external route, where that is
permitted. Each node then gets its own namespaces: an address, a private directory, and no checkout.
"""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest
from support import (
    PROJECT_ROOT,
    TrackingStore,
    find_free_port,
    is_url_reachable,
    start_background_process,
    start_mlflow_server,
    wait_until,
)

RAY = str(Path(sys.executable).with_name("ray"))
S3_KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}


def run_command(*command):
    subprocess.run(list(map(str, command)), check=True)


class Cluster:
    def __init__(self, root, stack):
        self.root, self.token = root, secrets.token_hex(16)
        self.secrets = [self.token, S3_KEYS["AWS_SECRET_ACCESS_KEY"]]
        self.shared, self.private = root / "shared", root / "private"
        self.shared.mkdir()
        self.private.mkdir()
        # With this file in HOME, Ray's API server does not query cloud metadata addresses.
        (root / "ray_bootstrap_config.yaml").write_text("{}")
        self.is_isolated = socket.if_nameindex() == [(1, "lo")] and os.getenv("OWN_NETWORK")
        self._network = "10.77.0" if self.is_isolated else "127.0.0"
        if self.is_isolated:
            run_command("ip", "link", "add", "hub", "type", "bridge")
            run_command("ip", "address", "add", "10.77.0.1/24", "dev", "hub")
            run_command("ip", "link", "set", "hub", "up")
        self._node_count = 0
        host, s3_port = f"{self._network}.1", find_free_port()
        self.tracking = stack.enter_context(start_mlflow_server(root, find_free_port(), host))
        self.store = TrackingStore(self.tracking)
        self.s3 = f"http://{host}:{s3_port}"
        stack.enter_context(
            start_background_process(sys.executable, "-m", "moto.server", "-H", host, "-p", s3_port)
        )
        port, dashboard_port, head = find_free_port(), find_free_port(), f"{self._network}.2"
        self._head_address, self.address = f"{head}:{port}", f"http://{head}:{dashboard_port}"
        options = ["--head", "--port", port, "--dashboard-host", head]
        self.head = stack.enter_context(
            self._start_node("head", *options, "--dashboard-port", dashboard_port)
        )
        wait_until(lambda: is_url_reachable(self.address) and is_url_reachable(self.s3))
        self._stack = stack
        self.add_worker()

    def add_worker(self):
        self.worker = self._stack.enter_context(
            self._start_node("worker", "--address", self._head_address)
        )

    @contextmanager
    def _start_node(self, role, *options):
        self._node_count += 1
        address, prefix = f"{self._network}.{self._node_count + 1}", []
        variables = os.environ | S3_KEYS | {"HOME": str(self.root), "TEST_NODE": role}
        variables |= {
            "RAY_AUTH_TOKEN": self.token,
            "RAY_USAGE_STATS_ENABLED": "0",
            "PYTHONPATH": "",
        }
        variables |= {"RAY_health_check_period_ms": "1000", "RAY_health_check_timeout_ms": "3000"}
        with ExitStack() as stack:
            if self.is_isolated:
                prefix = self._create_namespaces(address, stack)
            command = [RAY, "start", "--block", "--node-ip-address", address, "--num-cpus", 1]
            command += ["--temp-dir", self.root / f"n{self._node_count}", "--disable-usage-stats"]
            command += ["--object-store-memory", 100 * 2**20, *options]
            if not self.is_isolated:
                command += ["--dashboard-agent-listen-port", find_free_port()]
            node = stack.enter_context(
                start_background_process(*prefix, *command, env=variables, cwd=self.root)
            )
            wait_until(
                lambda: "Ray runtime started" in node.read_output() or node.poll() is not None
            )
            assert node.poll() is None
            yield node

    def _create_namespaces(self, address, stack):
        namespace_process = stack.enter_context(
            start_background_process("unshare", "--net", "--mount", "sleep", "infinity")
        )
        wait_until(lambda: psutil.Process(namespace_process.pid).name() == "sleep")
        enter_command, link = (
            ["nsenter", "--target", namespace_process.pid, "--net", "--mount"],
            f"node{self._node_count}",
        )
        run_command(
            "ip",
            "link",
            "add",
            link,
            "type",
            "veth",
            "peer",
            "name",
            "eth0",
            "netns",
            namespace_process.pid,
        )
        run_command("ip", "link", "set", link, "master", "hub", "up")
        run_command(*enter_command, "ip", "address", "add", f"{address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            run_command(*enter_command, "ip", "link", "set", device, "up")
        for hidden_directory in (self.private, PROJECT_ROOT / "wayout"):
            run_command(*enter_command, "mount", "-t", "tmpfs", "none", hidden_directory)
        return enter_command


@pytest.fixture(scope="session")
def started_cluster():
    # Not pytest's tmp_path: the paths of Ray's sockets must be short.
    with TemporaryDirectory(prefix="wo") as root, ExitStack() as stack:
        yield Cluster(Path(root), stack)


@pytest.fixture
def cluster(started_cluster, monkeypatch):
    """The cluster, with this process configured as its client."""
    variables = {"MLFLOW_TRACKING_URI": started_cluster.tracking, "no_proxy": "*"}
    variables |= {"RAY_AUTH_TOKEN": started_cluster.token, "AWS_REGION": "us-east-1"}
    variables |= {"AWS_ENDPOINT_URL": started_cluster.s3, "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in (variables | S3_KEYS).items():
        monkeypatch.setenv(name, value)
    return started_cluster
