"""Small seeded trainings on `lamp_envs`."""

from contextlib import contextmanager
from pathlib import Path

from wayout.platform.config.loader import load_spec, store_spec
from wayout.platform.storage.policies import write_policy
from wayout.platform.training.trainer import build_algorithm

SETTINGS = {"hidden": [32], "batch_size": 32, "learning_starts": 96, "lr": 0.005}
SETTINGS |= {"envs_per_runner": 4, "rollout_steps": 8, "replay_size": 1000, "steps_per_update": 2}


def make_spec(observation, action="discrete", **settings):
    algorithm = {"name": "ddpg", "noise": 0.3} if action == "continuous" else {"name": "dqn"}
    arguments = {"observation": observation, "action": action}
    content = {"task": {"name": "lamp_envs:Lamp-v0", "arguments": arguments}}
    content |= {"algorithm": SETTINGS | algorithm | settings, "resources": {"runners": 0}}
    content |= {"stop": {"steps": 1}, "evaluation": {"every_steps": 512, "final_episodes": 30}}
    return load_spec(content)


@contextmanager
def open_algorithm(spec):
    algorithm = build_algorithm(spec)
    try:
        yield algorithm
    finally:
        algorithm.stop()


def train_and_store(spec, step_count=896):
    """Trains for at least `step_count` env steps, and writes the directory `policy`."""
    with open_algorithm(spec) as algorithm:
        while algorithm.env_steps < step_count:
            algorithm.train()
        policy = algorithm.export_policy()
    store_spec(spec, Path("policy"))
    write_policy(Path("policy"), policy, {})
    return policy
