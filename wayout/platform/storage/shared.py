"""Checks that every node of the cluster can access a run directory."""

import secrets

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wayout.common.atomic import write_atomically
from wayout.common.errors import InputError
from wayout.platform.storage.local import SHARED_MARKER_PREFIX, RunStorage
from wayout.platform.storage.locations import open_storage

RESPONSE_TIMEOUT_SECONDS = 120


def check_shared_storage(storage: RunStorage) -> None:
    nodes = [node for node in ray.nodes() if node["Alive"]]
    if len(nodes) < 2:
        return
    marker = SHARED_MARKER_PREFIX + secrets.token_hex(8)
    write_atomically(storage.path / marker, b"")
    try:
        storage.push()
        remote_check = ray.remote(num_cpus=0)(_find_access_error)
        futures = [
            remote_check.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(storage.location, marker)
            for node in nodes
        ]
        errors = ray.get(futures, timeout=RESPONSE_TIMEOUT_SECONDS)
    finally:
        (storage.path / marker).unlink()
        storage.push()
    for node, error in zip(nodes, errors, strict=True):
        if error:
            raise InputError(
                f"node {node['NodeManagerAddress']}: {error}. Results would be lost: use a "
                "directory that all nodes mount, or s3://BUCKET/PREFIX with its keys set on every "
                "node"
            )


def _find_access_error(location: str, marker: str) -> str | None:
    try:
        names = open_storage(location).list_names()
    except (InputError, OSError) as error:
        return str(error)
    return None if marker in names else f"{location} is not shared"
