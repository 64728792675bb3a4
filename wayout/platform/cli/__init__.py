"""The `wayout` command."""

import atexit
import gc
import logging
import os
import sys

from wayout.common.signals import install_exit_handlers


def main() -> None:
    install_exit_handlers()
    # Each process of a run uses one core, and idle thread pools slow its start-up.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # RLlib would import these wherever they are installed, and use neither.
    os.environ.update(RLLIB_TEST_NO_JAX_IMPORT="1", RLLIB_TEST_NO_TF_IMPORT="1")
    # Otherwise Ray's native library prints a stack trace on a SIGTERM during its start.
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")
    # Garbage collection over the libraries' objects takes a second at start-up and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.path.append(os.getcwd())  # for users' modules, named as `module:Name`
    logger = logging.getLogger("wayout")
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False

    from wayout.platform.cli.commands import app

    app(prog_name="wayout")
