"""Trains Wayout's DQN through RLlib's own interface: callbacks, checkpoints and inference.

Run it with `python examples/rllib_api.py`. With `num_env_runners` above 0, build the algorithm
inside `with wayout.ray_session():`.
"""

from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.rl_module.rl_module import RLModule

from wayout.algos import DQNConfig


def print_progress(*, result, **_):
    steps, runners = result["num_env_steps_sampled_lifetime"], result["env_runners"]
    loss = result["learners"]["default_policy"]["q_loss"]
    print(f"{steps} steps: mean return {runners['episode_return_mean']:.1f}, loss {loss:.4f}")


def run_episode(module):
    env, total_reward, is_done = gymnasium.make("CartPole-v1"), 0.0, False
    observation, _ = env.reset(seed=0)
    while not is_done:
        outputs = module.forward_inference({"obs": torch.from_numpy(observation)[None]})
        observation, reward, terminated, truncated, _ = env.step(outputs["actions"][0].item())
        total_reward, is_done = total_reward + reward, terminated or truncated
    return total_reward


def main():
    algorithm = (
        DQNConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=4, rollout_fragment_length=25)
        .training(hidden=[64], learning_starts=500, steps_per_update=4, steps_per_iteration=1000)
        .callbacks(on_train_result=print_progress)
        .debugging(seed=0)
        .build_algo()
    )
    algorithm.train()
    with TemporaryDirectory() as directory:
        algorithm.save_to_path(directory)
        restored = Algorithm.from_checkpoint(directory)
        module_directory = f"{directory}/learner_group/learner/rl_module/default_policy"
        module = RLModule.from_checkpoint(module_directory)

    # The checkpoint has the optimizer, the replay buffer and the episodes in progress.
    algorithm.train()
    restored.train()
    expected, actual = algorithm.get_module().get_state(), restored.get_module().get_state()
    is_equal = all(np.array_equal(expected[name], actual[name]) for name in expected)
    print(f"The restored algorithm has the same weights: {is_equal}")
    print(f"Greedy return at the checkpoint: {run_episode(module):.0f}")
    algorithm.stop()
    restored.stop()


if __name__ == "__main__":
    main()
