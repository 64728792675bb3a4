"""RLlib's own EnvRunner, changed so that an env's exception reaches the driver."""

import traceback
from collections.abc import Callable
from typing import Any

from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from wayout.algos.rllib.env_runner_pool import RunnerError


class BuiltinEnvRunner(SingleAgentEnvRunner):
    def apply(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # RLlib would exit the process on an exception, so the driver would see only a dead actor.
        return func(self, *args, **kwargs)

    def sample(self, **kwargs: Any) -> Any:
        try:
            return super().sample(**kwargs)
        except Exception as error:
            # RLlib wraps an exception from `env.step` in a RuntimeError that has no message.
            cause = error if error.args else error.__cause__ or error
            failure = RunnerError(f"a runner raised {type(cause).__name__}: {cause}")
            failure.add_note(traceback.format_exc())
            raise failure from None
