from contextlib import closing, contextmanager

import gymnasium
import numpy as np
import pytest
from ray.rllib.algorithms.algorithm import Algorithm
from support import are_equal

from wayout import InputError
from wayout.algos import DDPGConfig, DQNConfig, RescueConfig
from wayout.algos.rllib.env_runner_pool import RunnerError
from wayout.algos.rllib.learner import DivergedError

SMALL_SETTINGS = {"hidden": [16], "batch_size": 32, "learning_starts": 64, "lr": 0.01}
FULL_DQN = {"dueling": True, "n_step": 3, "prioritised": True, "envs_per_runner": 4}
TD3 = {"twin_critics": True, "policy_delay": 2, "target_noise": 0.2, "envs_per_runner": 4}
CAMERA = {"conv": [[4, 10, 10]], "stacked_frames": True, "replay_size": 300, "steps_per_update": 8}
MISSION = {"arguments": {"mission": True}, "detector_conv": [[4, 9, 9]], "steps_per_update": 8}


@contextmanager
def build_algorithm(config_class, env, arguments=None, seed=0, **settings):
    config = config_class().environment(env, env_config=arguments or {}).debugging(seed=seed)
    algorithm = config.training(
        **SMALL_SETTINGS | {"steps_per_iteration": 256} | settings
    ).build_algo()
    assert isinstance(algorithm, Algorithm)
    algorithm.close = algorithm.stop
    with closing(algorithm):
        yield algorithm


@pytest.mark.parametrize("config_class", [DQNConfig, DDPGConfig])
@pytest.mark.parametrize(("terminates", "expected_value"), [(True, 1), (False, 2)])
def test_values_bootstrap_through_a_time_limit_only(config_class, terminates, expected_value):
    arguments = {"terminates": terminates, "continuous": config_class is DDPGConfig}
    target_settings = {"tau": 0.1} if config_class is DDPGConfig else {"target_every": 20}
    with build_algorithm(
        config_class, "toy_envs:Steady-v0", arguments, gamma=0.5, n_step=3, **target_settings
    ) as algorithm:
        for _ in range(3):
            algorithm.train()
        assert algorithm.export_policy().estimate_values(np.ones((1, 1)))[0] == pytest.approx(
            expected_value, abs=0.1
        )


@pytest.mark.parametrize("settings", [{"double": False, "loss": "mse"}, FULL_DQN | {"n_step": 1}])
def test_dqn_learns(settings):
    with build_algorithm(DQNConfig, "toy_envs:Guess-v0", gamma=0.5, **settings) as algorithm:
        algorithm.train(), algorithm.train()
        assert [algorithm.export_policy().act([observation]) for observation in (0, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("config_class", "env", "settings"),
    [
        (DQNConfig, "wayout/Maze-v0", FULL_DQN),
        (DQNConfig, "Blackjack-v1", {}),
        (DDPGConfig, "wayout/Evacuation-v0", TD3),
        (DDPGConfig, "Pendulum-v1", {"replay_size": 300}),
        (DQNConfig, "wayout/FireRescue-v0", FULL_DQN | CAMERA),
        (DQNConfig, "wayout/Maze-v0", {"arguments": {"view": 5}, "memory": "map"} | FULL_DQN),
        (DDPGConfig, "wayout/Evacuation-v0", {"arguments": {"fire": {}}, "memory": "fire"} | TD3),
        (RescueConfig, "wayout/FireRescue-v0", MISSION),
    ],
)
def test_restored_algorithm_continues_exactly(config_class, env, settings, tmp_path):
    with build_algorithm(config_class, env, **settings) as original:
        original.train()
        original.save_checkpoint(tmp_path)
        original.train()
        with build_algorithm(config_class, env, seed=1, **settings) as restored:
            restored.train()
            assert not are_equal(restored.get_training_state(), original.get_training_state())
            restored.load_checkpoint(tmp_path)
            restored.train()
            assert are_equal(restored.get_training_state(), original.get_training_state())


@pytest.mark.parametrize(
    ("fault", "error", "cause"),
    [("nan", RunnerError, "a reward of nan"), ("raise", RunnerError, "the simulator broke")],
)
def test_env_fault_ends_training_with_its_cause(fault, error, cause):
    with (
        build_algorithm(
            DQNConfig, "toy_envs:Guess-v0", {"fault": fault, "fault_step": 100}
        ) as algorithm,
        pytest.raises(error, match=cause),
    ):
        algorithm.train()


def test_non_finite_loss_ends_training():
    with (
        build_algorithm(
            DQNConfig, "toy_envs:Guess-v0", {"reward_scale": 1e30}, loss="mse"
        ) as algorithm,
        pytest.raises(DivergedError, match=r"q loss is (inf|nan)"),
    ):
        algorithm.train()


def test_ddpg_accepts_discrete_observations():
    def make_env():
        env = gymnasium.make("Pendulum-v1")
        space = gymnasium.spaces.Discrete(2)
        return gymnasium.wrappers.TransformObservation(
            env, lambda observation: int(observation[0] > 0), space
        )

    gymnasium.register("DiscretePendulum-v0", make_env)
    with build_algorithm(DDPGConfig, "DiscretePendulum-v0") as algorithm:
        assert algorithm.train()["train"]["mean_q"] < 0


def test_unsupported_action_space_is_refused():
    with (
        pytest.raises(InputError, match="dqn needs discrete"),
        build_algorithm(DQNConfig, "Pendulum-v1"),
    ):
        pass
