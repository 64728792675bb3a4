"""Trains a peer for the time-to-quality benchmark, with the options that make it fastest."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise

from benchmarks.peers import CellFeatures, VecEnvAdapter, build_model, configure_library
from benchmarks.time_to_quality import TrainingTimer
from wayout.algos.core.agent import Agent
from wayout.algos.core.preprocessing import ObservationCodec
from wayout.envs.core.factory import make_vector_env
from wayout.platform.config.spec import Spec

ROLLOUT_STEPS, TOTAL_TIMESTEPS = 8, 10**9


class PeerAgent(Agent):
    def __init__(self, model: Any, envs: VecEnvAdapter) -> None:
        self._model, self._preprocess = model, envs.preprocess

    def act_batch(self, observations: Any, env_indices: np.ndarray) -> np.ndarray:
        # The batch is padded to a power of two, or SBX would recompile for every batch size.
        batch = np.resize(
            inputs := self._preprocess(observations),
            (2 ** len(inputs).bit_length(), inputs.shape[1]),
        )
        return self._model.predict(batch, deterministic=True)[0][: len(inputs)]


class PerEnvGaussianNoise(ActionNoise):
    """Action noise with one standard deviation per env, like Wayout's DDPG, sampled in a batch."""

    def __init__(self, max_std: float, num_envs: int, seed: int) -> None:
        self._stds = np.linspace(max_std, 0.05, num_envs)[:, None]
        self._rng = np.random.default_rng(seed)

    def __call__(self) -> np.ndarray:
        return self._stds * self._rng.standard_normal((len(self._stds), 2))

    def reset(self, indices: Any = None) -> None:
        """The noise has no state to reset."""


class TimerCallback(BaseCallback):
    def __init__(self, timer: TrainingTimer, agent: Agent, noise: ActionNoise | None) -> None:
        super().__init__()
        self._timer, self._agent, self._noise, self._should_stop = timer, agent, noise, False

    def _on_training_start(self) -> None:
        if self._noise:
            # Passed to the constructor, the noise would be wrapped in a Python loop over envs.
            self.model.action_noise = self._noise
        self._timer.start()

    def _on_rollout_start(self) -> None:
        self._should_stop = self._timer.is_evaluation_due() and self._timer.evaluate_and_check_stop(
            self._agent
        )

    def _on_step(self) -> bool:
        return not self._should_stop


def _vectorize_exploration(model: Any, seed: int) -> None:
    """Replaces SB3's epsilon-greedy, which samples env by env and explores in all envs or none."""
    rng = np.random.default_rng(seed)

    def predict(batch: np.ndarray, deterministic: bool) -> tuple[np.ndarray, None]:
        epsilon = 0 if deterministic else model.exploration_rate
        random_actions = rng.integers(model.action_space.n, size=len(batch))
        greedy_actions = (
            model.policy.predict(batch, deterministic=True)[0] if epsilon < 1 else random_actions
        )
        return np.where(rng.random(len(batch)) < epsilon, random_actions, greedy_actions), None

    model.predict = predict


def _make_decaying_adam_factory(critic_updates: int, policy_delay: int) -> Callable[..., Any]:
    """SBX's TD3 reads a schedule only once. It builds the actor's optimizer, then the critic's."""
    import optax

    decay_lengths = [max(critic_updates // policy_delay, 1), critic_updates]

    def build_adam(learning_rate: float) -> Any:
        return optax.adam(
            optax.linear_schedule(learning_rate, 0.05 * learning_rate, decay_lengths.pop(0))
        )

    return build_adam


def _exclude_compilation_time(timer: TrainingTimer) -> None:
    import jax

    spans: list[tuple[float, float]] = []

    def on_time_span(event: str, start: float, end: float, **_: Any) -> None:
        if "/compile/" in event:
            nested_spans = [span for span in spans if span[0] >= start]
            spans[len(spans) - len(nested_spans) :] = [(start, end)]
            timer.exclude_time(end - start - sum(last - first for first, last in nested_spans))

    jax.monitoring.clear_event_listeners()
    jax.monitoring.register_event_time_span_listener(on_time_span)


def train_peer(
    implementation: str, spec: Spec, settings: dict[str, Any], seed: int, timer: TrainingTimer
) -> None:
    """Trains until `timer` stops it, with the task, shaping and scaling of `spec`."""
    settings = dict(settings)
    env_id, arguments = spec.task.get_env_arguments()
    preset = spec.algorithm
    num_envs, width, lr, lr_decay_steps = map(
        settings.pop, ("envs", "width", "lr", "lr_decay_steps")
    )
    codec = ObservationCodec(make_vector_env(env_id, arguments, 1).single_observation_space, preset)
    envs = VecEnvAdapter(env_id, num_envs, arguments, codec.encode, preset.reward_scale)
    policy_kwargs = {"net_arch": [width] * (1 if codec.is_index else 2)} | configure_library(
        implementation[:3], 1
    )
    if codec.is_index:
        policy_kwargs["features_extractor_class"] = CellFeatures
        policy_kwargs["features_extractor_kwargs"] = {
            "cell_count": codec.size,
            "feature_count": width,
        }
    noise, action_noise = settings.pop("noise", 1), None
    if implementation.endswith("PPO"):
        policy_kwargs |= {"activation_fn": torch.nn.ReLU, "log_std_init": math.log(noise)}
        policy_kwargs["optimizer_kwargs"]["eps"] = 1e-5  # SB3's default
    else:
        steps_per_update = settings.pop("steps_per_update")
        settings |= {
            "train_freq": ROLLOUT_STEPS,
            "gradient_steps": math.ceil(ROLLOUT_STEPS * num_envs / steps_per_update),
        }
        settings |= {"learning_starts": preset.learning_starts, "buffer_size": preset.replay_size}
    if implementation.endswith("DQN"):
        settings["exploration_fraction"] = preset.epsilon_steps / TOTAL_TIMESTEPS
        settings["target_update_interval"] = preset.target_every * steps_per_update
    if implementation.endswith("TD3"):
        policy_kwargs["n_critics"] = settings.pop("n_critics")
        action_noise = PerEnvGaussianNoise(noise, num_envs, seed)
        settings["target_policy_noise"] = preset.target_noise
    if implementation == "SBX TD3":
        _exclude_compilation_time(timer)
        policy_kwargs["layer_norm"] = settings.pop("layer_norm")
        policy_kwargs["optimizer_class"] = _make_decaying_adam_factory(
            lr_decay_steps // steps_per_update, settings["policy_delay"]
        )

    def get_learning_rate(progress_remaining: float) -> float:
        return lr * max(
            1 - 0.95 * (1 - progress_remaining) * TOTAL_TIMESTEPS / lr_decay_steps, 0.05
        )

    model = build_model(
        implementation,
        "MlpPolicy",
        envs,
        get_learning_rate,
        policy_kwargs=policy_kwargs,
        seed=seed,
        **settings,
    )
    if implementation.endswith("DQN"):
        _vectorize_exploration(model, seed)
    model.learn(
        TOTAL_TIMESTEPS,
        TimerCallback(timer, PeerAgent(model, envs), action_noise),
        log_interval=None,
    )
