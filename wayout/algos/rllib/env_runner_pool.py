"""Calls a function on every runner of an RLlib EnvRunnerGroup, with results in a fixed order."""

import logging
import time
from collections.abc import Callable
from typing import Any

from ray.rllib.env.env_runner_group import EnvRunnerGroup

from wayout.algos.rllib.env_runner import BatchedEnvRunner, RunnerFailure
from wayout.common.errors import RunError

REPLACEMENT_TIMEOUT_SECONDS = 120
REQUEST_TAG = "round"


class RunnerError(RunError):
    """A runner raised an exception, or no runner is left."""


class EnvRunnerPool:
    """Runner indices start at 1. Without remote runners, the local runner has index 1."""

    def __init__(self, group: EnvRunnerGroup, is_interrupted: Callable[[], bool]) -> None:
        self._group, self._is_interrupted = group, is_interrupted
        self.is_remote = group.num_remote_workers() > 0
        self._local_result: Any = None
        self._request_count = 0
        self._replaced_indices: list[int] = []

    def start_call(self, function: Callable[[BatchedEnvRunner], Any]) -> None:
        """Starts `function` on each remote runner, or runs it on the local one."""
        if self.is_remote:
            self._wait_for_healthy_runner()
            self._request_count = self._group.num_healthy_remote_workers()
            self._group.foreach_env_runner_async(function, tag=REQUEST_TAG)
        else:
            self._local_result = self._group.local_env_runner.apply(function)

    def wait_for_results(self) -> dict[int, Any]:
        """Returns the results of `start_call` by runner index. A lost runner has no entry."""
        if self.is_remote:
            ready = self._group.fetch_ready_async_reqs(tags=REQUEST_TAG, timeout_seconds=None)
            results = dict(sorted(ready, key=lambda item: item[0]))
            if len(results) < self._request_count:
                if self._is_interrupted():
                    # The signal reached Ray too. A checkpoint without this runner's result
                    # would not continue as an uninterrupted run does.
                    raise RunnerError("a runner ended during the interrupt")
                logging.getLogger("wayout").warning("A runner was lost; Ray is replacing it.")
        else:
            results = {1: self._local_result}
        for runner_index, result in results.items():
            if isinstance(result, RunnerFailure):
                error = RunnerError(f"runner {runner_index} raised {result.cause}")
                error.add_note(result.traceback)
                raise error
        return results

    def call(self, function: Callable[[BatchedEnvRunner], Any]) -> dict[int, Any]:
        self.start_call(function)
        return self.wait_for_results()

    def probe_replacements(self) -> list[int]:
        """Returns the indices of the runners that have been replaced since the last call."""
        indices, self._replaced_indices = self._replaced_indices, []
        return indices + self._group.probe_unhealthy_env_runners()

    def _wait_for_healthy_runner(self) -> None:
        timeout = REPLACEMENT_TIMEOUT_SECONDS
        deadline = time.monotonic() + timeout
        while not self._group.num_healthy_remote_workers():
            if time.monotonic() > deadline:
                raise RunnerError(f"no lost runner was replaced within {timeout} s")
            if indices := self._group.probe_unhealthy_env_runners(timeout_seconds=5):
                self._replaced_indices += indices
            else:
                time.sleep(0.2)
