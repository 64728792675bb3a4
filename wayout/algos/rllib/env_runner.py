"""The base EnvRunner, which steps a vector env and returns arrays instead of episode objects."""

import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import ray
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.checkpoints import Checkpointable

from wayout.algos.core.rollout import Rollout
from wayout.algos.nn.networks import load_weights
from wayout.algos.wrappers.base import WrappedVectorEnv
from wayout.envs.core.factory import make_vector_env


class RunnerFailure(NamedTuple):
    """The result of a call that raised an exception."""

    cause: str
    traceback: str


class BatchedEnvRunner(EnvRunner, Checkpointable):
    """Envs are built at first use, so that their errors reach the driver like any others."""

    def __init__(self, *, config: AlgorithmConfig, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        spec = config.get_rl_module_spec(inference_only=True)
        spec.model_config |= {"is_runner": not config.in_evaluation}
        self.module = spec.build()
        # The local runner takes the first remote runner's index, and therefore its seeds.
        self.runner_index = max(self.worker_index, 1)
        self._rollout: Rollout | None = None

    def apply(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # RLlib would swallow the exception, and restart the runner repeatedly.
        try:
            return func(self, *args, **kwargs)
        except Exception as error:
            return RunnerFailure(f"{type(error).__name__}: {error}", traceback.format_exc())

    def sample(
        self,
        *,
        env_steps: int = 0,
        exploration: float | None = None,
        weights: dict[str, dict[str, np.ndarray]] | None = None,
    ) -> Any:
        """Collects `rollout_fragment_length` steps of every env.

        Args:
            env_steps: The algorithm's step count, which seeds a new runner's episodes.
            exploration: The exploration parameter; None for uniformly random actions.
            weights: The weights to load first, by network name.
        """
        for name, network_weights in (weights or {}).items():
            load_weights(getattr(self.module, name), network_weights)
        return self._collect(self.ensure_rollout(env_steps), exploration)

    def _collect(self, rollout: Rollout, exploration: float | None) -> Any:
        def select_actions(observations: np.ndarray) -> np.ndarray:
            return self.module.compute_exploratory_actions(observations, exploration, rollout.rng)

        return rollout.collect(self.config.rollout_fragment_length, select_actions)

    def _make_envs(self) -> Any:
        config, wrapper = self.config, self.module.wrapper
        envs = make_vector_env(config.env_spec, config.env_config, config.num_envs_per_env_runner)
        return WrappedVectorEnv(envs, wrapper) if wrapper else envs

    def ensure_rollout(self, env_steps: int) -> Rollout:
        """Returns the rollout, which the first call starts."""
        if self._rollout is None:
            config, envs = self.config, self._make_envs()
            # With `env_steps` in the seed, a replacement runner draws new episodes.
            entropy = [config.run_seed, self.runner_index, env_steps]
            codecs = self.module.observation_codec, self.module.action_codec
            self._rollout = Rollout(envs, *codecs, np.random.default_rng(entropy))
        return self._rollout

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {"rollout": self._rollout.get_state()} if self._rollout else {}

    def set_state(self, state: dict[str, Any]) -> None:
        if "rollout" in state:
            self.ensure_rollout(0).set_state(state["rollout"])
        if COMPONENT_RL_MODULE in state:
            modules = state[COMPONENT_RL_MODULE]
            modules = ray.get(modules) if isinstance(modules, ray.ObjectRef) else modules
            self.module.set_state(modules[DEFAULT_MODULE_ID])

    def get_spaces(self) -> dict[str, Any]:
        spaces = (self.config.observation_space, self.config.action_space)
        return {INPUT_ENV_SPACES: spaces, DEFAULT_MODULE_ID: spaces}

    def get_ctor_args_and_kwargs(self) -> tuple[tuple, dict[str, Any]]:
        return (), {"config": self.config, "worker_index": self.worker_index}

    def assert_healthy(self) -> None:
        assert self.module is not None

    def stop(self) -> None:
        if self._rollout is not None:
            self._rollout.envs.close()
