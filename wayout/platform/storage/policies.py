"""A policy directory: the weights, and the spec and plan that they were trained on."""

import pkgutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayout.algos.registry import ALGORITHMS
from wayout.common.imports import check_imports_allowed
from wayout.common.serialization import read_arrays, write_arrays

if TYPE_CHECKING:  # it imports torch
    from wayout.algos.core.policy import SavedPolicy

POLICY_DIRECTORY, POLICY_FILE = "policy", "policy.safetensors"


def write_policy(directory: Path, policy: SavedPolicy, validation: dict[str, Any]) -> None:
    write_arrays(directory / POLICY_FILE, "policy", policy.get_state() | {"validation": validation})


def read_policy(path: Path, allowed_modules: Iterable[str] = ()) -> SavedPolicy:
    """Raises InputError if the policy imports a user's module that is not allowed."""
    state = read_arrays(path, "policy")
    settings = ALGORITHMS[state["algorithm"]["name"]].parse(state["algorithm"], str(path))
    check_imports_allowed(settings.get_user_modules(), path, allowed_modules)
    # This imports torch, so it follows the checks.
    return pkgutil.resolve_name(settings.policy_name).from_state(settings, state)


def read_validation(directory: Path) -> dict[str, Any] | None:
    """Returns the saved policy's validation metrics and `env_steps`, or None without a policy."""
    path = directory / POLICY_FILE
    return read_arrays(path, "policy")["validation"] if path.exists() else None
