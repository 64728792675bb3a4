"""Suppression of Ray's log output."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from wayout.algos.rllib import ray_patches


@contextmanager
def silence_ray() -> Iterator[None]:
    """Discards Ray's log messages and warnings. Its failures still raise exceptions."""
    import ray  # noqa: F401  (importing it configures its loggers)

    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("ray", "ray.rllib")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        stack.enter_context(ray_patches.discard_driver_messages())
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray\b")
        yield
