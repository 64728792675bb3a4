from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import are_equal

import wayout
from wayout.algos import DSMCTSConfig
from wayout.algos.baselines.registry import make_baseline
from wayout.algos.ds_mcts.searcher import make_searcher
from wayout.algos.ds_mcts.settings import DSMCTSSettings
from wayout.algos.ds_mcts.variants import VARIANTS
from wayout.algos.estimation.observation_history import ObservationHistory
from wayout.algos.estimation.source_grid import get_source_grid
from wayout.envs.core.task_info import get_task_info
from wayout.envs.source_seeking.config import SourceSettings
from wayout.platform.evaluation.evaluator import Evaluator, compute_metrics, make_episode_seeds

ENV_ID = "wayout/SourceSeeking-v0"
ENV_INDICES = np.zeros(1, int)
FAST_SETTINGS = {
    "simulations": 24,
    "envs_per_runner": 4,
    "rollout_steps": 8,
    "steps_per_iteration": 128,
}


def build_algorithm(seed=0, task=None, **settings):
    config = DSMCTSConfig().environment(ENV_ID, env_config=task or {}).debugging(seed=seed)
    return config.training(**FAST_SETTINGS | settings).build_algo()


@pytest.fixture(scope="module")
def trained_run(shared_store, tmp_path_factory):
    overrides = {"stop.steps": 6144, "algorithm.simulations": 48, "resources.runners": 0}
    overrides |= {"evaluation.episodes": 20, "evaluation.final_episodes": 200}
    output_directory = tmp_path_factory.mktemp("source")
    return wayout.train("source", overrides | {"tracking.uri": shared_store}, out=output_directory)


def test_training_succeeds_and_logs_the_papers_figures(trained_run, store):
    assert trained_run["evaluation"]["success_rate"] > 0.95
    assert trained_run["evaluation"]["mean_steps"] < 26
    run = store.get_run(trained_run["run_dir"])
    assert {"train/sap_loss", "train/rap_loss"} <= {*run.data.metrics}
    plots = {f"pictures/{name}.png" for name in ("routes", "tree", "losses", "episodes")}
    assert plots <= store.list_artifacts(run.info.run_id)


def test_policy_finds_the_source_in_an_independent_simulator(trained_run):
    policy = wayout.load_policy(trained_run["run_dir"])
    rng, source = np.random.default_rng(0), (15, 4)
    for start in ([2, 2], [3, 18], [19, 19]):
        policy.reset()
        position, step_count = np.array(start, float), 0
        while (distance := np.linalg.norm(position - source)) > 1:
            reading = 100 / (1 + distance**2) + np.hypot(*rng.normal(1, 1.7**0.5, 2))
            angle = np.radians(45 * policy.act([*position, reading]))
            position = np.clip(np.add(position, [np.cos(angle), np.sin(angle)]), 0, 20)
            step_count += 1
            assert step_count < 70


def test_actions_depend_on_readings_and_not_on_the_hidden_source(trained_run):
    # With no signal, a reading is only its noise, which the seed determines.
    histories = []
    for source in ((18, 18), (2, 18)):
        env = gymnasium.make(ENV_ID, signal_strength=1e-30)
        policy = wayout.load_policy(trained_run["run_dir"])
        policy.set_task_info(get_task_info(env.unwrapped.vector_env))
        policy.reset()
        observation, _ = env.reset(seed=1, options={"start": (10, 1), "source": source})
        histories.append([])
        for _ in range(12):
            histories[-1].append((observation.tolist(), action := policy.act(observation)))
            observation = env.step(action)[0]
    assert histories[0] == histories[1]


def test_policy_takes_the_plan_and_robot_of_a_new_task():
    Path("plan.txt").write_text("......\n.##...\n...#..\n......")
    envs = gymnasium.make_vec(ENV_ID, 1, map="plan.txt", start_distance=3, step_length=0.5)
    policy = build_algorithm().export_policy()
    policy.set_task_info(get_task_info(envs))
    state = policy.get_state()
    assert state["motion"]["step_length"] == 0.5
    np.testing.assert_array_equal(state["plan"]["cells"], envs.plan.cells)


@pytest.mark.parametrize(
    ("observation", "message"), [([1, 2, np.nan], "not finite"), ([1, 2], "shape is")]
)
def test_invalid_observation_is_rejected(trained_run, observation, message):
    with pytest.raises(ValueError, match=message):
        wayout.load_policy(trained_run["run_dir"]).act(observation)


@pytest.mark.parametrize(
    ("spec", "override", "message"),
    [
        ("source", "algorithm.depth=0", "algorithm.depth"),
        ("source-paper", "algorithm.window=0", "algorithm.window"),
        ("source-paper", "algorithm.use_rap=false", "set memory: belief"),
        ("source-paper", "task.start_distance=15", "start_distance"),
        ("source", "task.signal_strength=0.1", "reading_unit .* set it to 0.001"),
        ("plume", "algorithm.backup=mean", "backup: best"),
        ("maze", "algorithm=ds-mcts", "8 headings"),
    ],
)
def test_invalid_settings_are_rejected(spec, override, message):
    with pytest.raises(wayout.InputError, match=message):
        wayout.train(spec, [override])


@pytest.mark.parametrize("memory", VARIANTS)
def test_variant_has_a_schedule_per_network_and_rejects_wrappers(memory):
    settings = DSMCTSSettings(memory=memory, backup="best", places=16)
    task_info = get_task_info(gymnasium.make_vec(settings.get_variant().task_class.env_id, 1))
    settings.check_task(task_info)
    searcher = make_searcher(settings, settings.build_task_model(task_info))
    assert searcher.get_training_schedules().keys() == searcher.build_networks(settings).keys()
    with pytest.raises(wayout.InputError, match=r"task\.wrappers do not apply: rewards:Bonus"):
        settings.check_task(replace(task_info, wrappers=("rewards:Bonus",)))
    with pytest.raises(wayout.InputError, match=f"memory: {memory}: needs the task"):
        settings.check_task(replace(task_info, settings=None))


def test_source_grid_is_cached_by_the_motion_models_content():
    first, equal, other = (
        get_source_grid(gymnasium.make_vec(ENV_ID, 1, step_length=length).motion, 16)
        for length in (1, 1, 2)
    )
    assert equal is first
    assert other.motion.step_length == 2


def test_node_window_ends_with_its_path_and_masks_simulated_readings():
    memory = ObservationHistory(gymnasium.make_vec(ENV_ID, 1).motion, 4)
    memory.observe(np.array([[9.0, 10, np.sinh(3)]]), ENV_INDICES)
    memory.record_actions(np.array([0]), ENV_INDICES)
    memory.observe(np.array([[10.0, 10, np.sinh(6)]]), ENV_INDICES)
    sap, rap = memory.compute_features(ENV_INDICES, np.array([[2, -1, -1]]))
    np.testing.assert_allclose(sap[0, :, :2], [[-0.1, 0], [-0.1, 0], [0, 0], [0, 0.1]], atol=1e-6)
    assert [np.flatnonzero(step[2:]).tolist() for step in sap[0]] == [[], [], [0], [2]]
    expected_westward = [[-0.1, 0, 1, 1], [0, 0, 2, 1], [0, 0.1, 0, 0], [-0.1, 0.1, 0, 0]]
    np.testing.assert_allclose(rap[0, 4].reshape(4, 4), expected_westward, atol=1e-6)


def test_rap_label_combines_signal_and_manhattan_distance():
    searcher = build_algorithm(depth=1, imagined_paths=1, alpha=0.25).export_policy().searcher
    envs = gymnasium.make_vec(ENV_ID, 1)
    observations, _ = envs.reset(options={"start": (7, 10), "source": (10, 10)})
    searcher.memory.observe(observations, ENV_INDICES)
    (labels,) = searcher.generate_rap_samples(envs, np.random.default_rng(0))[2]
    assert labels[0] == pytest.approx(0.25 * (20 - 10) + 0.75 * 1)
    assert labels[2] == pytest.approx(0.25 * (100 / 11 - 10) - 0.75 * 1)


@pytest.mark.parametrize("settings", [{"rap_every": 500}, {"memory": "belief", "places": 100}])
def test_restored_algorithm_continues_exactly(settings, tmp_path):
    Path("plan.txt").write_text("......\n.##...\n...#..\n......")
    task = {"map": "plan.txt", "start_distance": 3, "max_steps": 20}
    original, restored = (build_algorithm(seed, task, **settings) for seed in (0, 1))
    original.train()
    original.save_checkpoint(tmp_path)
    restored.load_checkpoint(tmp_path)
    metrics = [algorithm.train()["train"] for algorithm in (original, restored)]
    assert {"sap_loss", "rap_loss"} <= {*metrics[0]}
    assert are_equal(restored.get_training_state(), original.get_training_state())


@pytest.mark.parametrize(
    ("name", "min_success_rate"), [("gradient", 0.5), ("mcts-gp", 0.8), ("bayes", 0.98)]
)
def test_baselines_find_the_source(name, min_success_rate):
    evaluator = Evaluator(SourceSettings(), 60)
    agent = make_baseline(name, evaluator.task_info)
    records = evaluator.run_episodes(agent, make_episode_seeds(0, 60))
    assert compute_metrics(records)["success_rate"] > min_success_rate


def test_most_updates_limits_gradient_steps_per_rollout():
    def count_updates(**overrides):
        settings = {"simulations": 9, "sap_every": 32, "steps_per_iteration": 64} | overrides
        algorithm = DSMCTSConfig().environment(ENV_ID).training(**settings).build_algo()
        algorithm.train()
        return algorithm.learner.optimizers["sap"].get_state()["steps"]

    assert (count_updates(), count_updates(most_updates=3)) == (13, 3)
