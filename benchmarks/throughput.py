"""Training env steps per second, at equal network size, batch size and updates per step."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import wayout
from wayout.algos.rllib.ray_logging import silence_ray

WARM_UP_STEPS = 1024
MEASUREMENT_SECONDS = 1.5
ENV_IDS = {"dqn": "wayout/Maze-v0", "ddpg": "wayout/Evacuation-v0"}


@dataclass(frozen=True)
class Workload:
    """A training configuration with one update per vector env step."""

    algorithm: str
    num_envs: int
    batch_size: int
    # Vector env steps per rollout. Each rollout is followed by as many updates.
    rollout_steps: int = 32
    hidden: tuple[int, ...] = (128, 128)
    conv: tuple[tuple[int, int, int], ...] = ()
    replay_size: int = 100_000
    threads: int = 1

    @property
    def env_id(self) -> str:
        return "wayout/FireRescue-v0" if self.conv else ENV_IDS[self.algorithm]

    @property
    def steps_per_iteration(self) -> int:
        """The env steps between two reads of the clock."""
        return self.num_envs * (32 if self.conv else 128)

    def get_settings(self) -> dict[str, Any]:
        """Returns Wayout's algorithm settings. DQN is configured to match Stable-Baselines3's."""
        conv_settings = {"conv": self.conv, "stacked_frames": bool(self.conv)}
        return (
            {"double": False, "grad_clip": 10, "epsilon_start": 0.05} | conv_settings
            if self.algorithm == "dqn"
            else {}
        ) | {
            "hidden": list(self.hidden),
            "envs_per_runner": self.num_envs,
            "rollout_steps": self.rollout_steps,
            "steps_per_update": self.num_envs,
            "batch_size": self.batch_size,
            "learning_starts": WARM_UP_STEPS,
            "replay_size": self.replay_size,
            "threads": self.threads,
        }


def maximize_over_threads(measure: Callable[[Workload], float], workload: Workload) -> float:
    return max(measure(replace(workload, threads=threads)) for threads in (1, 2))


def _measure_step_rate(workload: Workload, train_iteration: Callable[[], tuple[int, int]]) -> float:
    """`train_iteration` trains briefly, and returns the cumulative env steps and updates."""
    while (start_counts := train_iteration())[1] < 20:
        pass
    start_time = time.perf_counter()
    while time.perf_counter() - start_time < MEASUREMENT_SECONDS:
        end_counts = train_iteration()
    steps, updates = np.subtract(end_counts, start_counts)
    if not 0.9 < updates * workload.num_envs / steps < 1.1:
        raise RuntimeError(
            f"expected one update per vector step, got {updates} in {steps} env steps"
        )
    return steps / (time.perf_counter() - start_time)


def measure_wayout(workload: Workload) -> float:
    from wayout.algos import DDPGConfig, DQNConfig

    with silence_ray():
        config = (DQNConfig if workload.algorithm == "dqn" else DDPGConfig)().environment(
            workload.env_id
        )
        config.training(steps_per_iteration=workload.steps_per_iteration, **workload.get_settings())
        algorithm = config.build_algo()
        return _measure_step_rate(
            workload, lambda: (algorithm.train()["env_steps"], algorithm.learner.update_count)
        )


def build_peer_model(library: str, workload: Workload, **settings: Any) -> Any:
    from benchmarks.peers import ConvFeatures, VecEnvAdapter, build_model, configure_library

    policy_kwargs = {"net_arch": list(workload.hidden)} | configure_library(
        library, workload.threads
    )
    if workload.conv:
        policy_kwargs["features_extractor_class"] = ConvFeatures
        policy_kwargs["features_extractor_kwargs"] = {"layers": workload.conv}
    return build_model(
        f"{library} {workload.algorithm.upper()}",
        "CnnPolicy" if workload.conv else "MlpPolicy",
        VecEnvAdapter(workload.env_id, workload.num_envs),
        policy_kwargs=policy_kwargs,
        train_freq=workload.rollout_steps,
        gradient_steps=workload.rollout_steps,
        batch_size=workload.batch_size,
        learning_starts=WARM_UP_STEPS,
        buffer_size=workload.replay_size,
        **settings,
    )


def measure_peer(library: str, workload: Workload) -> float:
    model = build_peer_model(library, workload)

    def train_iteration() -> tuple[int, int]:
        model.learn(workload.steps_per_iteration, reset_num_timesteps=False, log_interval=None)
        return model.num_timesteps, model._n_updates

    return _measure_step_rate(workload, train_iteration)


def measure_rllib(workload: Workload) -> float:
    from ray.rllib.algorithms.dqn import DQNConfig

    config = (
        DQNConfig()
        .environment(workload.env_id)
        .env_runners(
            num_env_runners=0,
            num_envs_per_env_runner=workload.num_envs,
            rollout_fragment_length=workload.rollout_steps,
            gym_env_vectorize_mode="vector_entry_point",
        )
        .training(
            double_q=False,
            dueling=False,
            train_batch_size_per_learner=workload.batch_size,
            training_intensity=workload.batch_size / workload.num_envs,
            num_steps_sampled_before_learning_starts=WARM_UP_STEPS,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": workload.replay_size},
        )
        .rl_module(model_config={"fcnet_hiddens": list(workload.hidden), "head_fcnet_hiddens": []})
        .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=1)
    )
    with silence_ray(), wayout.ray_session():
        algorithm, updates = config.build_algo(), 0
        update = algorithm.learner_group.update

        def count_update(**arguments: Any) -> Any:
            nonlocal updates
            updates += 1
            return update(**arguments)

        algorithm.learner_group.update = count_update
        return _measure_step_rate(
            workload, lambda: (algorithm.train()["num_env_steps_sampled_lifetime"], updates)
        )
