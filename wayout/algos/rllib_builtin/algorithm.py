"""Adapts a built-in RLlib algorithm to `TrainableAlgorithm`."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from ray.exceptions import RayTaskError
from ray.rllib.core import DEFAULT_MODULE_ID

from wayout.algos.core.algorithm import BuildOptions
from wayout.algos.core.episode_metrics import summarize_episodes
from wayout.algos.rllib.algorithm_config import apply_build_options
from wayout.algos.rllib.env_runner_pool import RunnerError
from wayout.algos.rllib.learner import DivergedError
from wayout.algos.rllib.ray_patches import redirect_log_directory
from wayout.algos.rllib_builtin.config import build_builtin_config
from wayout.algos.rllib_builtin.env import BuiltinEnv
from wayout.algos.rllib_builtin.env_runner import BuiltinEnvRunner
from wayout.algos.rllib_builtin.policy import BuiltinCodec, BuiltinPolicy
from wayout.algos.rllib_builtin.settings import BuiltinSettings
from wayout.common.errors import InputError
from wayout.envs.core.factory import make_vector_env

LOSS_NAMES = ("policy_loss", "vf_loss", "qf_loss", "alpha_loss")


class BuiltinAlgorithm:
    def __init__(
        self,
        settings: BuiltinSettings,
        env_id: str,
        env_arguments: dict[str, Any],
        options: BuildOptions,
    ) -> None:
        with closing(make_vector_env(env_id, env_arguments, 1)) as envs:
            self._spaces = envs.single_observation_space, envs.single_action_space
        self._context = {"env": env_id, "arguments": env_arguments, "settings": settings}
        self._settings, self._options = settings, options
        self._log_directory = TemporaryDirectory(prefix="wayout-")
        self._build_algorithm(options.preprocessing_version)
        self.env_steps = self.episodes = 0
        self.should_pause: Callable[[], object] = lambda: False
        """Never called: an RLlib iteration cannot end early."""
        self.is_interrupted: Callable[[], bool] = lambda: False

    @classmethod
    def build_from_settings(
        cls,
        settings: BuiltinSettings,
        env_id: str,
        env_arguments: dict[str, Any],
        options: BuildOptions,
    ) -> Self:
        return cls(settings, env_id, env_arguments, options)

    def _build_algorithm(self, preprocessing_version: int) -> None:
        settings = self._settings
        self._codec = BuiltinCodec(settings, *self._spaces, preprocessing_version)
        context = self._context | {"preprocessing_version": preprocessing_version}
        config = (
            apply_build_options(build_builtin_config(settings), self._options)
            .environment(BuiltinEnv, env_config=context, disable_env_checking=True)
            .env_runners(
                env_runner_cls=BuiltinEnvRunner, num_envs_per_env_runner=settings.envs_per_runner
            )
            .reporting(min_time_s_per_iteration=0)
            # Otherwise RLlib swallows a runner's exception and restarts the runner repeatedly.
            .fault_tolerance(restart_failed_env_runners=False)
        )
        with redirect_log_directory(self._log_directory.name):
            self._algorithm = config.build_algo()

    def train(self) -> dict[str, Any]:
        try:
            result = self._algorithm.train()
        except RayTaskError as error:
            if isinstance(error.cause, RunnerError):
                raise error.cause from None
            raise
        self.env_steps += int(result["env_runners"]["num_env_steps_sampled"])
        episodes_by_runner = self._algorithm.env_runner_group.foreach_env_runner(_pop_episodes)
        episodes = [episode for records in episodes_by_runner for episode in records]
        self.episodes += len(episodes)
        learner_results = result.get("learners", {}).get(DEFAULT_MODULE_ID, {})
        losses = {
            name: float(learner_results[name]) for name in LOSS_NAMES if name in learner_results
        }
        if not all(map(math.isfinite, losses.values())):
            raise DivergedError(f"the losses are {losses} after {self.env_steps:,} env steps")
        return {"train": losses | summarize_episodes(episodes)}

    def export_policy(self) -> BuiltinPolicy:
        weights = self._algorithm.get_module().get_state(inference_only=True)
        return BuiltinPolicy(self._settings, *self._spaces, weights, self._codec.version)

    def initialize_from(self, weights: Mapping[str, np.ndarray]) -> list[str]:
        group = self._algorithm.learner_group
        state, unmatched_names = group.get_weights()[DEFAULT_MODULE_ID], []
        for name, initial_values in state.items():
            values = weights.get(online_name := re.sub(r"^_?target_", "", name))
            if values is not None and values.shape == initial_values.shape:
                state[name] = np.array(values)
            elif name == online_name:
                unmatched_names.append(name)
        group.set_weights({DEFAULT_MODULE_ID: state})
        self._algorithm.env_runner_group.sync_weights(
            from_worker_or_learner_group=group, inference_only=True
        )
        return unmatched_names

    def get_training_state(self) -> dict[str, Any]:
        """Returns the counters, and the files of RLlib's checkpoint as byte arrays."""
        with TemporaryDirectory(prefix="wayout-") as directory:
            self._algorithm.save_to_path(directory)
            paths = [path for path in Path(directory).rglob("*") if path.is_file()]
            files = {
                str(path.relative_to(directory)): np.fromfile(path, np.uint8) for path in paths
            }
        return {
            "rllib_files": files,
            "env_steps": self.env_steps,
            "episodes": self.episodes,
            "preprocessing_version": self._codec.version,
        }

    def restore_training_state(self, state: dict[str, Any]) -> None:
        """Loads RLlib's pickles, which can run code.

        RLlib reads only the state files, so the classes that the others name may have moved.
        """
        version = state.get("preprocessing_version", 1)
        if BuiltinCodec(self._settings, *self._spaces, version).fields != self._codec.fields:
            self._algorithm.stop()
            self._build_algorithm(version)
        with TemporaryDirectory(prefix="wayout-") as directory:
            for name, content in state["rllib_files"].items():
                path = Path(directory, name).resolve()
                if not path.is_relative_to(Path(directory).resolve()):
                    raise InputError(f"the checkpoint is damaged: it holds a file named {name}")
                path.parent.mkdir(parents=True, exist_ok=True)
                content.tofile(path)
            self._algorithm.restore_from_path(directory)
        self.env_steps, self.episodes = state["env_steps"], state["episodes"]

    def stop(self) -> None:
        self._algorithm.stop()
        self._log_directory.cleanup()


def _pop_episodes(runner: BuiltinEnvRunner) -> list[dict[str, float]]:
    episodes_by_env = runner.env.unwrapped.call("pop_episodes") if runner.env else ()
    return [episode for records in episodes_by_env for episode in records]
