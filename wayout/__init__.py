"""Navigation policies for emergencies. Importing this package registers its Gymnasium tasks."""

import os
import sys

# Both `wayout` and `python -m wayout` import this package, and with it Gymnasium, before `main`.
if os.path.basename(sys.argv[0] if sys.argv else "") == "wayout" or (
    sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] == "wayout"
):
    from wayout.common.signals import install_exit_handlers

    install_exit_handlers()

import importlib
from typing import TYPE_CHECKING, Any

from wayout.envs.registry import register_task as register_task

if TYPE_CHECKING:
    from wayout.common.errors import InputError as InputError
    from wayout.platform.evaluation.agent_loader import load_policy as load_policy
    from wayout.platform.evaluation.compare import compare as compare
    from wayout.platform.inference.navigator import load_navigator as load_navigator
    from wayout.platform.inference.rescue import rescue as rescue
    from wayout.platform.resume import resume as resume
    from wayout.platform.tracking.callback import MLflowCallback as MLflowCallback
    from wayout.platform.training.command import train as train
    from wayout.platform.training.ray_session import ray_session as ray_session
    from wayout.platform.tuning.command import sweep as sweep

__version__ = "0.1.0"

_EXPORTS = {
    "InputError": "wayout.common.errors",
    "compare": "wayout.platform.evaluation.compare",
    "load_navigator": "wayout.platform.inference.navigator",
    "load_policy": "wayout.platform.evaluation.agent_loader",
    "ray_session": "wayout.platform.training.ray_session",
    "MLflowCallback": "wayout.platform.tracking.callback",
    "rescue": "wayout.platform.inference.rescue",
    "resume": "wayout.platform.resume",
    "sweep": "wayout.platform.tuning.command",
    "train": "wayout.platform.training.command",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'wayout' has no attribute {name!r}")
    return getattr(importlib.import_module(_EXPORTS[name]), name)
