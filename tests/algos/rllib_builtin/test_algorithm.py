import pickle
import shutil
from pathlib import Path

import pytest
from lamp_envs import NESTED_IGNORED_KEYS, LampEnv
from support import PROJECT_ROOT, are_equal
from toy_envs import make_guess_spec

import wayout
from wayout.algos.rllib.env_runner_pool import RunnerError
from wayout.platform.config.loader import load_spec
from wayout.platform.storage.checkpoints import read_checkpoint
from wayout.platform.training.trainer import build_algorithm

PPO = {"name": "rllib:PPO", "hidden": [16], "train_batch_size_per_learner": 400, "lr": 0.003}
PPO |= {"num_epochs": 6, "gamma": 0.3}
OFF_POLICY = {"hidden": [16], "num_steps_sampled_before_learning_starts": 64}
OFF_POLICY |= {"train_batch_size_per_learner": 16}


@pytest.fixture(scope="module", autouse=True)
def _start_ray():
    with wayout.ray_session():
        yield


def test_ppo_learns_and_resumes_only_when_its_pickles_are_trusted(store):
    result = wayout.train(make_guess_spec(2000) | {"algorithm": PPO}, out="run")
    assert (result["env_steps"], result["evaluation"]["mean_return"]) == (2000, 5)
    assert {"train/policy_loss", "train/mean_return"} <= {*store.get_run("run").data.metrics}
    with pytest.raises(wayout.InputError, match="--trust-pickles"):
        wayout.resume("run", ["stop.steps=2400"])
    assert wayout.resume("run", ["stop.steps=2400"], trust_pickles=True)["env_steps"] == 2400
    assert store.get_run("run").data.metrics["train/mean_return"] > 4


@pytest.mark.parametrize(("name", "task"), [("rllib:SAC", "evacuation"), ("rllib:DQN", "maze")])
def test_off_policy_algorithm_trains_on_a_built_in_task(store, name, task):
    overrides = {
        "algorithm": OFF_POLICY | {"name": name},
        "stop.steps": 200,
        "resources.runners": 0,
    }
    overrides |= {"evaluation.episodes": 5, "evaluation.final_episodes": 5}
    result = wayout.train(task, overrides, out="run")
    assert result["evaluation"]["episodes"] == 5
    assert "train/qf_loss" in store.get_run("run").data.metrics
    policy = wayout.load_policy("run")
    assert policy.act(policy.observation_space.sample()) in policy.action_space


def test_ppo_accepts_user_spaces_and_numpy_success_flag():
    arguments = {"observation": "nested", "action": "multi_discrete"}
    task = {"name": "lamp_envs:Lamp-v0", "arguments": arguments}
    settings = PPO | {"train_batch_size_per_learner": 64, "minibatch_size": 64, "num_epochs": 1}
    settings |= {"ignore_observations": NESTED_IGNORED_KEYS, "envs_per_runner": 2}
    algorithm = build_algorithm(
        load_spec(make_guess_spec() | {"task": task, "algorithm": settings})
    )
    try:
        metrics, policy = algorithm.train()["train"], algorithm.export_policy()
    finally:
        algorithm.stop()
    assert 0 < metrics["success_rate"] == metrics["mean_return"] < 1
    env = LampEnv(**arguments)
    assert policy.act(env.reset(seed=0)[0]) in env.action_space


@pytest.mark.parametrize("settings", [PPO, OFF_POLICY | {"name": "rllib:DQN"}])
def test_initialize_from_sets_the_learner_its_targets_and_the_runner(settings):
    spec = make_guess_spec() | {"algorithm": settings}
    source, target = (build_algorithm(load_spec(spec | {"seed": seed})) for seed in range(2))
    try:
        weights = source.export_policy().get_weights()
        assert not are_equal(target.export_policy().get_weights(), weights)
        assert not weights.keys() & target.initialize_from(weights)
        assert are_equal(target.export_policy().get_weights(), weights)
        state = target._algorithm.get_weights()["default_policy"]
    finally:
        source.stop(), target.stop()
    assert are_equal({name: state[name] for name in weights}, weights)
    targets = {name.removeprefix("_target_"): state[name] for name in state if "target" in name}
    assert bool(targets) == (settings is not PPO)
    assert all(are_equal(values, state[name]) for name, values in targets.items())


def test_run_whose_pickles_name_moved_classes_resumes(store):
    shutil.copytree(PROJECT_ROOT / "tests/fixtures/version-1-rllib", "run")
    state = read_checkpoint(Path("run"))["algorithm"]
    assert b"wayout.algos.stock" in state["rllib_files"]["class_and_ctor_args.pkl"].tobytes()
    stored_weights = wayout.load_policy("run").get_weights()
    result = wayout.resume("run", ["stop.steps=192"], trust_pickles=True)
    assert result["env_steps"] == 192
    files = read_checkpoint(Path("run"))["algorithm"]["rllib_files"]
    module_state = files["learner_group/learner/rl_module/default_policy/module_state.pkl"]
    weights = pickle.loads(module_state.tobytes())
    # One Adam step moves each weight by about the learning rate, 5e-5.
    differences = [abs(weights[name] - values).max() for name, values in stored_weights.items()]
    assert 0 < max(differences) < 5e-4
    assert pickle.loads(files["algorithm_state.pkl"].tobytes())["training_iteration"] == 3


def test_non_finite_reward_is_named():
    algorithm = build_algorithm(
        load_spec(make_guess_spec(fault="nan", fault_step=3) | {"algorithm": PPO})
    )
    try:
        with pytest.raises(RunnerError, match="a reward of nan at step 4"):
            algorithm.train()
    finally:
        algorithm.stop()


def test_ppo_grid_search(store):
    sweep = {"space": {"algorithm.lr": {"grid": [0.0, 0.003]}}, "concurrency": 1}
    result = wayout.sweep(make_guess_spec(2000) | {"algorithm": PPO, "sweep": sweep})
    assert [trial["status"] for trial in result["trials"]] == ["finished"] * 2
    assert result["best"]["score"] == 5


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ({"minibatch_size": 4000}, "minibatch_size"),
        ({"clip_parm": 0.1}, "did you mean 'clip_param'"),
        ({"learner_class": "os.abort"}, "numbers"),
    ],
)
def test_invalid_settings_are_refused(override, cause):
    with pytest.raises(wayout.InputError, match=cause):
        wayout.train(make_guess_spec() | {"algorithm": PPO | override})
