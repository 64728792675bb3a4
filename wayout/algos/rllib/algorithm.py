"""The training loop and the RLlib interface of every algorithm."""

import copy
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import (
    COMPONENT_ENV_RUNNER,
    COMPONENT_EVAL_ENV_RUNNER,
    COMPONENT_LEARNER_GROUP,
    DEFAULT_MODULE_ID,
)
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils import force_list, metrics
from ray.rllib.utils.checkpoints import Checkpointable
from ray.tune.utils import merge_dicts

from wayout.algos.core.policy import SavedPolicy
from wayout.algos.core.settings import BaseAlgorithmSettings
from wayout.algos.nn.networks import get_weights, use_torch_threads
from wayout.algos.rllib.algorithm_config import BaseAlgorithmConfig
from wayout.algos.rllib.env_runner import BatchedEnvRunner
from wayout.algos.rllib.env_runner_pool import EnvRunnerPool
from wayout.algos.rllib.learner import BaseLearner
from wayout.algos.rllib.ray_patches import pass_config_by_value, use_loopback_address
from wayout.algos.rllib.results import IterationStatistics
from wayout.algos.rllib.rl_module import BaseRLModule
from wayout.common.errors import InputError
from wayout.common.serialization import read_arrays

# The only file in a Tune checkpoint of format version 1.
ARRAY_CHECKPOINT_FILE = "checkpoint.safetensors"
COMPONENT_PROGRESS = "progress"


class BaseAlgorithm(Algorithm):
    """Trains in rounds. In each, runners sample with the weights of the round's start while the
    learner trains on all earlier samples: a fixed lag, whether the runners are local or remote.

    An iteration's result has RLlib's keys, `env_steps`, `episodes`, and its means under `train`.
    The class also implements `TrainableAlgorithm`.
    """

    config: BaseAlgorithmConfig
    settings: BaseAlgorithmSettings
    learner: BaseLearner

    def __init__(self, config: BaseAlgorithmConfig | dict | None = None, **kwargs: Any) -> None:
        self.is_interrupted: Callable[[], bool] = lambda: False
        self.should_pause: Callable[[], object] = lambda: False
        self.env_steps = self.episodes = 0
        self._pending_steps = 0
        """The env steps of the last round, whose updates the next round makes."""
        with use_loopback_address():
            super().__init__(config, **kwargs)

    def get_exploration(self) -> float:
        """Returns the current exploration parameter, such as epsilon or the action noise."""
        raise NotImplementedError

    def setup(self, config: BaseAlgorithmConfig) -> None:
        self._build_components(config.resolve())
        self._statistics = IterationStatistics(config.metrics_num_episodes_for_smoothing)
        self._run_callback("on_algorithm_init", metrics_logger=self.metrics)

    def _build_components(self, config: BaseAlgorithmConfig) -> None:
        """Builds the runners and the learner from a resolved config."""
        self.settings = config.get_settings()
        # RLlib's `setup` would run `on_algorithm_init` before the rest of this method.
        self.config = copy.copy(config)
        self.config.__dict__.update(callbacks_class=[], callbacks_on_algorithm_init=None)
        with pass_config_by_value():
            super().setup(self.config)
        self.config = config
        self.callbacks = [factory() for factory in force_list(config.callbacks_class)]
        self.runners = EnvRunnerPool(self.env_runner_group, lambda: self.is_interrupted())
        (learner,) = self.learner_group.foreach_learner(lambda learner: learner)
        self.learner = learner.get()
        networks, is_on_cpu = self.learner.networks, self.learner.device.type == "cpu"
        if is_on_cpu:
            self.env_runner.module = networks
        names = networks.inference_networks if self.runners.is_remote or not is_on_cpu else ()
        self._networks_to_send = {name: getattr(networks, name) for name in names}

    def _run_callback(self, name: str, **kwargs: Any) -> None:
        functions = getattr(self.config, f"callbacks_{name}")
        make_callback(name, self.callbacks, functions, kwargs={"algorithm": self} | kwargs)

    def _setup_logdir(self) -> None:
        # Outside Tune, RLlib would leave an empty directory in ~/ray_results.
        if self._storage:
            super()._setup_logdir()
        else:
            self._logdir = str(Path.cwd())

    def restore_env_runners(self, env_runner_group: EnvRunnerGroup) -> list[int]:
        # Runners receive their weights with each request, so there is no state to send.
        return (
            self.runners.probe_replacements() if env_runner_group is self.env_runner_group else []
        )

    def step(self) -> dict[str, Any]:
        self._statistics.reset()
        initial_steps = self.env_steps
        result = super().step()
        entries = self._statistics.finish_iteration()
        entries["train"]["exploration"] = self.get_exploration()
        entries[metrics.ENV_RUNNER_RESULTS] |= {
            metrics.NUM_ENV_STEPS_SAMPLED: self.env_steps - initial_steps,
            metrics.NUM_ENV_STEPS_SAMPLED_LIFETIME: self.env_steps,
            metrics.NUM_EPISODES_LIFETIME: self.episodes,
        }
        entries[metrics.LEARNER_RESULTS][DEFAULT_MODULE_ID] |= {
            f"{name}_learning_rate": optimizer.lr
            for name, optimizer in self.learner.optimizers.items()
        }
        return merge_dicts(result, entries) | {
            metrics.NUM_ENV_STEPS_SAMPLED_LIFETIME: self.env_steps,
            "env_steps": self.env_steps,
            "episodes": self.episodes,
        }

    def training_step(self) -> None:
        initial_steps, interval = self.env_steps, self.config.steps_per_iteration
        final_steps = (initial_steps // interval + 1) * interval
        with use_torch_threads(self.settings.threads):
            while self.env_steps < final_steps:
                self._run_round()
                if self.should_pause():
                    break
        # RLlib reads this counter for `min_sample_timesteps_per_iteration`.
        key = metrics.ENV_RUNNER_RESULTS, metrics.NUM_ENV_STEPS_SAMPLED_LIFETIME
        self.metrics.log_value(key, self.env_steps - initial_steps, reduce="lifetime_sum")

    def _run_round(self) -> None:
        is_warming_up = self.env_steps < self.settings.learning_starts
        self.runners.start_call(
            partial(
                self.config.env_runner_cls.sample,
                env_steps=self.env_steps,
                exploration=None if is_warming_up else self.get_exploration(),
                weights={name: get_weights(net) for name, net in self._networks_to_send.items()},
            )
        )
        try:
            learner_metrics = self.learner.learn(self.env_steps, self._pending_steps, self.episodes)
        except Exception:  # not on KeyboardInterrupt, which must not wait for a remote runner
            self.runners.wait_for_results()
            raise
        self._statistics.add_learner_metrics(learner_metrics)
        batches = self.runners.wait_for_results()
        self._pending_steps = sum(batch.steps for batch in batches.values())
        self.env_steps += self._pending_steps
        for runner_index, batch in batches.items():
            self.learner.add_samples(runner_index, batch)
            self.episodes += len(batch.episodes)
            self._statistics.episodes += batch.episodes

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if not (self.config.custom_evaluation_function and self.config.evaluation_interval):
            raise InputError(
                "evaluate() needs a custom_evaluation_function and an evaluation_interval; "
                "otherwise use `wayout evaluate`"
            )
        with pass_config_by_value():
            return super().evaluate(*args, **kwargs)

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> BaseRLModule | None:
        """Returns the learner's module, whose weights are always current."""
        return self.learner.module.get(module_id)

    def set_weights(self, weights: dict[str, dict[str, np.ndarray]]) -> None:
        self.learner_group.set_weights(weights)

    def export_policy(self) -> SavedPolicy:
        return self.learner.networks.export_policy()

    def initialize_from(self, weights: Mapping[str, np.ndarray]) -> list[str]:
        return self.learner.networks.initialize_from(weights)

    def get_training_state(self) -> dict[str, Any]:
        learner, runners = self.learner.get_training_state(), self._get_runner_states()
        return {"learner": learner, "runners": runners} | self._get_counters()

    def restore_training_state(self, state: dict[str, Any]) -> None:
        self.learner.restore_training_state(state["learner"])
        self.runners.call(partial(_set_runner_state, states=state["runners"]))
        self._set_counters(state)

    def _get_runner_states(self) -> dict[str, Any]:
        states = self.runners.call(partial(_get_runner_state, env_steps=self.env_steps))
        return {str(runner_index): state for runner_index, state in states.items()}

    def _get_counters(self) -> dict[str, Any]:
        return {
            "env_steps": self.env_steps,
            "episodes": self.episodes,
            "unlearned_steps": self._pending_steps,
        }

    def _set_counters(self, state: dict[str, Any]) -> None:
        self.env_steps, self.episodes = state["env_steps"], state["episodes"]
        self._pending_steps = state["unlearned_steps"]

    def get_state(
        self,
        components: str | Collection[str] | None = None,
        *,
        not_components: str | Collection[str] | None = None,
        **kwargs: Any,
    ) -> dict[str, Any]:
        """Returns a copy of all training state, in RLlib's layout.

        `env_runner` has the state of every runner by index, and `progress` has the counters.
        """
        excluded = [*force_list(not_components), COMPONENT_ENV_RUNNER, COMPONENT_EVAL_ENV_RUNNER]
        state = super().get_state(components, not_components=excluded, **kwargs)
        if self._check_component(COMPONENT_ENV_RUNNER, components, not_components):
            state[COMPONENT_ENV_RUNNER] = copy.deepcopy(self._get_runner_states())
        if self._check_component(COMPONENT_PROGRESS, components, not_components):
            episodes = list(self._statistics.recent_episodes)
            state[COMPONENT_PROGRESS] = self._get_counters() | {"recent_episodes": episodes}
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        # For these two components, RLlib would start Ray to send state that runners do not use.
        other_state = dict(state)
        self.learner_group.set_state(other_state.pop(COMPONENT_LEARNER_GROUP, {}))
        if runner_states := other_state.pop(COMPONENT_ENV_RUNNER, None):
            self.runners.call(partial(_set_runner_state, states=copy.deepcopy(runner_states)))
        if progress := other_state.pop(COMPONENT_PROGRESS, None):
            self._set_counters(progress)
            self._statistics.recent_episodes = list(progress["recent_episodes"])
        super().set_state(copy.deepcopy(other_state))

    def get_checkpointable_components(self) -> list[tuple[str, Checkpointable]]:
        return [(COMPONENT_LEARNER_GROUP, self.learner_group)]

    def restore_from_path(self, path: str | Path, *args: Any, **kwargs: Any) -> None:
        # `Algorithm` adds only the synchronization of runners; see `set_state`.
        Checkpointable.restore_from_path(self, path, *args, **kwargs)

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        if (path := Path(checkpoint_dir, ARRAY_CHECKPOINT_FILE)).exists():
            self.restore_training_state(read_arrays(path, "checkpoint"))
            self._run_callback("on_checkpoint_loaded")
        else:
            super().load_checkpoint(str(Path(checkpoint_dir).absolute()))

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        # RLlib takes a relative path for an invalid URI.
        super().save_checkpoint(str(Path(checkpoint_dir).absolute()))
        Path(checkpoint_dir, ARRAY_CHECKPOINT_FILE).unlink(missing_ok=True)


def _get_runner_state(runner: BatchedEnvRunner, env_steps: int) -> dict[str, Any]:
    runner.ensure_rollout(env_steps)  # so that a state from before the first round has its seeds
    return runner.get_state()


def _set_runner_state(runner: BatchedEnvRunner, states: dict[str, Any]) -> None:
    runner.set_state(states.get(str(runner.runner_index), {}))
