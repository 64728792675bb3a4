"""RLlib's documented interface, for every registered algorithm that implements it."""

import copy
import math
import pkgutil
import runpy
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean

import gymnasium
import numpy as np
import pytest
import ray
import torch
import tree
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from support import PROJECT_ROOT, are_equal

import wayout
from wayout import InputError
from wayout.algos.dqn.learner import DQNLearner
from wayout.algos.registry import ALGORITHMS
from wayout.algos.rllib import inference
from wayout.common.serialization import write_arrays

COMMON = {"hidden": [8], "envs_per_runner": 2, "rollout_steps": 8, "replay_size": 200}
COMMON |= {"steps_per_iteration": 32}
OFF_POLICY = {"batch_size": 8, "learning_starts": 0, "steps_per_update": 4}
SEARCH = {"simulations": 9, "sap_every": 8, "rap_every": 8, "sap_batch": 8, "rap_batch": 8}
SEARCH |= {"most_updates": 2}
# By case: the algorithm, the env, its arguments, and the settings.
CASES = {
    "dqn": ("dqn", "CartPole-v1", {}, OFF_POLICY | {"prioritised": True}),
    "dqn-map": ("dqn", "wayout/Maze-v0", {"view": 5}, OFF_POLICY | {"memory": "map"}),
    "ddpg": ("ddpg", "Pendulum-v1", {}, OFF_POLICY | {"target_noise": 0.2}),
    "ddpg-fire": ("ddpg", "wayout/Evacuation-v0", {"fire": {}}, OFF_POLICY | {"memory": "fire"}),
    "window": ("ds-mcts", "wayout/SourceSeeking-v0", {}, SEARCH),
    "belief": (
        "ds-mcts",
        "wayout/SourceSeeking-v0",
        {},
        SEARCH | {"memory": "belief", "places": 30},
    ),
    "plume": (
        "ds-mcts",
        "wayout/Plume-v0",
        {"size": 7},
        SEARCH | {"memory": "plume", "backup": "best"},
    ),
    "rescue": (
        "rescue",
        "wayout/FireRescue-v0",
        {"mission": True},
        OFF_POLICY | {"detector_conv": [[4, 9, 9]], "detector_batch": 4},
    ),
}
MODULE_PATH = "learner_group/learner/rl_module/default_policy"


def make_config(case="dqn", seed=0):
    name, env_id, arguments, settings = CASES[case]
    config = pkgutil.resolve_name(ALGORITHMS[name].config_name)().debugging(seed=seed)
    return config.environment(env_id, env_config=arguments).training(**COMMON | settings)


@pytest.fixture
def build():
    """Builds algorithms from a config or a checkpoint, and checks that none started Ray."""
    was_ray_running = ray.is_initialized()
    with ExitStack() as stack:

        def build_algorithm(source):
            is_path = isinstance(source, str)
            algorithm = Algorithm.from_checkpoint(source) if is_path else source.build_algo()
            stack.callback(algorithm.stop)
            return algorithm

        yield build_algorithm
    assert ray.is_initialized() == was_ray_running


def run_iteration(algorithm):
    """Trains once, and returns the resulting state and the reproducible part of the result."""
    result = algorithm.train()
    keys = ("env_runners", "learners", "train", "training_iteration", "env_steps")
    summary = repr({key: result[key] for key in keys})
    return summary, copy.deepcopy(algorithm.get_training_state())


def test_cases_cover_the_registry():
    expected = {name for name in ALGORITHMS if not name.startswith("rllib:")}
    assert {name for name, *_ in CASES.values()} == expected


@pytest.mark.parametrize("case", CASES)
def test_training_continues_exactly_after_every_kind_of_restore(case, build, tmp_path):
    original = build(make_config(case))
    original.train(), original.train()
    state, path = original.get_state(), original.save_to_path(tmp_path / "rllib")
    tune_checkpoint = original.save(str(tmp_path / "tune"))
    write_arrays(Path("checkpoint.safetensors"), "checkpoint", original.get_training_state())
    expected_summary, expected_state = run_iteration(original)

    other = build(make_config(case, seed=1))
    assert not are_equal(run_iteration(other)[1], expected_state)
    for restore in (
        partial(other.set_state, state),
        partial(other.restore_from_path, path),
        partial(other.restore, tune_checkpoint),
        partial(other.set_state, state),  # training must not have changed `state`
    ):
        restore()
        summary, actual_state = run_iteration(other)
        assert summary == expected_summary
        assert are_equal(actual_state, expected_state)
    other.restore(str(tmp_path))
    assert are_equal(run_iteration(other)[1], expected_state)
    assert are_equal(run_iteration(build(tune_checkpoint.checkpoint.path))[1], expected_state)


def test_state_from_before_training_has_the_random_seed(build, tmp_path):
    original = build(make_config(seed=None))
    state, path = original.get_state(), original.save_to_path(tmp_path)
    _, expected = run_iteration(original)
    assert are_equal(run_iteration(build(path))[1], expected)
    original.set_state(state)
    assert are_equal(run_iteration(original)[1], expected)


@pytest.mark.parametrize(("name", "value"), [("replay_size", 500), ("envs_per_runner", 3)])
def test_state_with_another_layout_is_refused(name, value, build):
    state = build(make_config()).get_state()
    with pytest.raises(InputError, match=f"{name}=.*, not {value}"):
        build(make_config().training(**{name: value})).set_state(state)


def test_weights_can_be_transferred_alone(build, tmp_path):
    source = build(make_config())
    source.train()
    module_path = f"{source.save_to_path(tmp_path)}/{MODULE_PATH}"
    for transfer in (
        lambda target: target.set_weights(source.get_weights()),
        lambda target: target.set_state(source.get_state(components=MODULE_PATH)),
        lambda target: target.restore_from_path(module_path, component=MODULE_PATH),
    ):
        transfer(target := build(make_config(seed=1)))
        assert are_equal(target.get_weights(), source.get_weights())
        assert (target.env_steps, len(target.learner.replay)) == (0, 0)


def add_axis(values):
    return tree.map_structure(lambda part: torch.as_tensor(part)[None], values)


def act_with_module(module, observation, state):
    """Returns the action and the next state, following RLlib's shapes for one env."""
    batch = {"obs": add_axis(observation)}
    if not module.is_stateful():
        return module.forward_inference(batch)["actions"][0].numpy(), state
    outputs = module.forward_inference({"obs": add_axis(batch["obs"]), "state_in": add_axis(state)})
    return outputs["actions"][0, 0].numpy(), {k: v[0] for k, v in outputs["state_out"].items()}


@pytest.mark.parametrize("case", CASES)
def test_forward_inference_matches_the_policy(case, build, tmp_path):
    algorithm = build(make_config(case))
    module = algorithm.get_module()
    assert module.is_stateful() == (case not in {"dqn", "ddpg"})  # before the weights change
    algorithm.train(), algorithm.train()
    path = f"{algorithm.save_to_path(tmp_path)}/{MODULE_PATH}"
    modules = [module, RLModule.from_checkpoint(path, inference_only=True)]
    policy, (_, env_id, arguments, _) = algorithm.export_policy(), CASES[case]
    env = gymnasium.make(env_id, **arguments)
    for seed in range(2):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        states = [module.get_initial_state() for module in modules]
        for _ in range(6):
            expected = policy.act(observation)
            for index, module in enumerate(modules):
                action, states[index] = act_with_module(module, observation, states[index])
                assert np.array_equal(action, expected)
            observation, _, terminated, truncated, _ = env.step(expected)
            if terminated or truncated:
                break


class SummingAgent(inference.Agent):
    """Its action is the sum of the episode's observations, times `scale`."""

    def __init__(self, scale):
        super().__init__(*[gymnasium.spaces.Discrete(1000)] * 2)
        self.scale, self.sums = scale, np.zeros(1000, int)

    def reset_envs(self, env_indices):
        self.sums[env_indices] = 0

    def act_batch(self, observations, env_indices):
        self.sums[env_indices] += observations
        return self.scale * self.sums[env_indices]


def test_state_follows_its_episode_across_rows_and_weight_changes(monkeypatch):
    monkeypatch.setattr(inference, "MAX_OPEN_EPISODES", 6)
    policies = [SummingAgent(1)]
    adapter = inference.PolicyInference(lambda: policies[-1])
    initial = adapter.get_initial_state()

    def compute(observations, *states):
        state_in = {key: np.stack([state[key] for state in states]) for key in initial}
        outputs = adapter.compute_outputs({"obs": np.array(observations), "state_in": state_in})
        state_out = outputs["state_out"]
        rows = [{key: state_out[key][row] for key in initial} for row in range(len(states))]
        return outputs["actions"].tolist(), *rows

    actions, first, second = compute([[1, 2], [10, 20]], initial, initial)
    assert actions == [[1, 3], [10, 30]]
    policies.append(SummingAgent(-1))
    actions, latest, _, expiring = compute([[30], [5], [3]], second, initial, first)
    assert actions == [[60], [-5], [6]]
    with pytest.raises(InputError, match="latest state_out"):
        compute([[1]], second)
    with pytest.raises(InputError, match=r"not \[batch, time\]"):
        compute([1], initial)
    for step in range(1, 9):
        actions, latest, _ = compute([[1], [7]], latest, initial)
        assert actions == [[60 + step], [-7]]
    with pytest.raises(InputError, match="at most 6 episodes"):
        compute([[1]], expiring)


class RecordingLearner(DQNLearner):
    def add_samples(self, runner_index, batch):
        self.episodes = [*getattr(self, "episodes", []), *batch.episodes]
        super().add_samples(runner_index, batch)


def test_results_have_rllib_keys_with_true_values(build):
    config = make_config().learners(learner_class=RecordingLearner)
    config.env_runners(num_envs_per_env_runner=3, rollout_fragment_length=2)
    algorithm = build(
        config.training(steps_per_iteration=1).reporting(metrics_num_episodes_for_smoothing=3)
    )
    first = algorithm.train()["env_runners"]
    assert first["num_env_steps_sampled"] == 6
    assert math.isnan(first["episode_return_mean"])
    for _ in range(40):
        result = algorithm.train()
    episodes, runners = algorithm.learner.episodes, result["env_runners"]
    returns = [episode["return"] for episode in episodes[-3:]]
    assert runners["num_episodes_lifetime"] == len(episodes) > 3
    assert runners["episode_return_mean"] == runners["episode_len_mean"] == fmean(returns)
    assert runners["episode_return_max"] == max(returns) > runners["episode_return_min"]
    assert runners["num_env_steps_sampled_lifetime"] == 41 * 6
    assert result["num_env_steps_sampled_lifetime"] == 41 * 6
    learner = result["learners"]["default_policy"]
    assert (learner["q_loss"], learner["q_learning_rate"]) == (result["train"]["q_loss"], 0.001)


def test_result_covers_every_training_step_of_a_long_iteration(build):
    config = make_config().reporting(
        min_sample_timesteps_per_iteration=150, metrics_num_episodes_for_smoothing=1
    )
    result = build(config).train()
    assert result["env_runners"]["num_env_steps_sampled"] == 160
    assert result["env_runners"]["num_episodes"] == result["episodes"] > 1
    assert result["env_runners"]["episode_return_mean"] == result["train"]["mean_return"]


@pytest.mark.parametrize("as_class", [True, False])
def test_callbacks_run_with_a_complete_algorithm(as_class, build):
    events = []

    def on_algorithm_init(*, algorithm, **_):
        events.append(type(algorithm.export_policy().action_space).__name__)

    def on_train_result(*, result, **_):
        result["custom"] = result["env_runners"]["num_env_steps_sampled_lifetime"]

    def on_checkpoint_loaded(*, algorithm, **_):
        events.append(algorithm.env_steps)

    hooks = {
        hook.__name__: hook for hook in (on_algorithm_init, on_train_result, on_checkpoint_loaded)
    }
    methods = {name: staticmethod(hook) for name, hook in hooks.items()}
    arguments = {"callbacks_class": type("Hooks", (RLlibCallback,), methods)} if as_class else hooks
    algorithm = build(make_config().callbacks(**arguments))
    assert algorithm.train()["custom"] == 32
    algorithm.restore(algorithm.save("checkpoint"))
    assert events == ["Discrete", 32]


def test_custom_evaluation_function_has_the_current_weights(build):
    evaluated_weights = []

    def evaluate(algorithm, runners):
        evaluated_weights.append(runners.local_env_runner.module.get_state()["policy.bias0"])
        return {}, 0, 0

    config = make_config().evaluation(evaluation_interval=1, custom_evaluation_function=evaluate)
    (algorithm := build(config)).train()
    assert np.array_equal(*evaluated_weights, algorithm.get_module().get_state()["policy.bias0"])
    with pytest.raises(InputError, match="custom_evaluation_function"):
        build(make_config()).evaluate()


class EpisodeCallback(RLlibCallback):
    def on_episode_end(self, **_):
        pass


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        ("learners", "num_learners", 2),
        ("learners", "learner_class", TorchLearner),
        ("learners", "learner_connector", lambda *_: []),
        ("env_runners", "explore", False),
        ("env_runners", "batch_mode", "complete_episodes"),
        ("env_runners", "rollout_fragment_length", "auto"),
        ("env_runners", "env_to_module_connector", lambda *_: []),
        ("env_runners", "env_runner_cls", SingleAgentEnvRunner),
        ("environment", "clip_rewards", True),
        ("environment", "action_space", gymnasium.spaces.Discrete(9)),
        ("training", "train_batch_size_per_learner", 8),
        ("training", "optimizer", {"type": "sgd"}),
        ("rl_module", "model_config", {"fcnet_hiddens": [4]}),
        ("evaluation", "evaluation_interval", 1),
        ("callbacks", "on_episode_step", print),
    ],
)
def test_unsupported_option_is_refused_by_name(method, name, value):
    with pytest.raises(InputError, match=name):
        getattr(make_config(), method)(**{name: value}).build_algo()


@pytest.mark.parametrize("factory", [EpisodeCallback, [RLlibCallback, partial(EpisodeCallback)]])
def test_unsupported_callback_method_is_refused_by_name(factory):
    with pytest.raises(InputError, match=r"EpisodeCallback\.on_episode_end"):
        make_config().callbacks(factory).build_algo()


@pytest.mark.parametrize("case", ["dqn", "plume"])
def test_config_dictionary_is_accepted_without_unknown_keys(case):
    config = make_config(case)
    config.algo_class(config.to_dict()).stop()
    with pytest.raises(InputError, match=r"does not support learning_rate$"):
        config.algo_class(config.to_dict() | {"learning_rate": 0.1})


@pytest.mark.parametrize("case", CASES)
def test_initialize_from_copies_the_networks_and_their_targets(case, build):
    source, target = build(make_config(case)), build(make_config(case, seed=1))
    source.train(), source.train()
    weights = source.export_policy().get_weights()
    tables = {name for name in weights if name.startswith(("moves.", "routes."))}
    assert set(target.initialize_from(weights)) == tables
    copied = target.export_policy().get_weights()
    assert all(np.array_equal(copied[name], weights[name]) for name in weights.keys() - tables)
    state = target.get_module().get_state()
    for name in (name for name in state if name.startswith("target")):
        online_name = name.replace("target.", "policy.").removeprefix("target_")
        assert np.array_equal(state[name], state[online_name])


def test_initialize_from_returns_the_parameters_that_do_not_match(build):
    weights = build(make_config()).export_policy().get_weights()
    target = build(make_config(seed=1).environment("Acrobot-v1"))
    assert target.initialize_from(weights) == ["policy.weight0", "policy.weight1", "policy.bias1"]
    assert np.array_equal(target.get_module().get_state()["target.bias0"], weights["policy.bias0"])


def test_two_remote_runners_are_reproducible_and_restorable(tmp_path):
    config = make_config().env_runners(num_env_runners=2, num_cpus_per_env_runner=0.25)
    with wayout.ray_session(), ExitStack() as stack:
        first, second = config.build_algo(), config.build_algo()
        stack.callback(first.stop), stack.callback(second.stop)
        for _ in range(3):
            _, state = run_iteration(first)
            assert are_equal(run_iteration(second)[1], state)
        seeds = [runner["rollout"]["seeds"] for runner in state["runners"].values()]
        assert not np.array_equal(*seeds)
        path = first.save_to_path(tmp_path)
        second.train()
        second.restore_from_path(path)
        assert are_equal(run_iteration(second)[1], run_iteration(first)[1])


def test_example_runs(capsys):
    runpy.run_path(str(PROJECT_ROOT / "examples/rllib_api.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "The restored algorithm has the same weights: True" in output
    assert "Greedy return" in output
