from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from wayout.algos.core.agent import Agent
from wayout.algos.core.episode_metrics import TEST_SEEDS, TRAINING_SEEDS, VALIDATION_SEEDS
from wayout.envs.core.config import GymnasiumSettings
from wayout.envs.maze.config import MazeSettings
from wayout.platform.evaluation import episode_budget
from wayout.platform.evaluation.evaluator import Evaluator, compute_metrics, make_episode_seeds


class ScriptedAgent(Agent):
    def __init__(self, *actions):
        self.actions, self.step_counts = np.array(actions), np.zeros(100, int)

    def reset_envs(self, env_indices):
        self.step_counts[env_indices] = 0

    def act_batch(self, observations, env_indices):
        self.step_counts[env_indices] += 1
        return self.actions[np.minimum(self.step_counts[env_indices], len(self.actions)) - 1]


def evaluate_on_plan(plan, agent, episode_count, env_count):
    Path("plan.txt").write_text(plan)
    task = MazeSettings(map="plan.txt", progress_shaping=5)
    return compute_metrics(
        Evaluator(task, env_count).run_episodes(agent, make_episode_seeds(0, episode_count))
    )


def test_metrics_of_a_known_detour():
    assert evaluate_on_plan(".S.E", ScriptedAgent(2, 3), 5, 2) == {
        "episodes": 5,
        "success_rate": 1,
        "death_rate": 0,
        "timeout_rate": 0,
        "spl": 0.5,
        "mean_return": 7,
        "episode_length": 4,
        "mean_steps": 4,
        "shortest_rate": 0,
    }


def test_outcome_rates_do_not_depend_on_the_batch_size():
    plan = "..E\nE.!\nE.#"
    small_batch, large_batch = (
        evaluate_on_plan(plan, ScriptedAgent(3), 400, env_count) for env_count in (7, 100)
    )
    assert small_batch == large_batch
    rates = [large_batch[f"{outcome}_rate"] for outcome in ("success", "death", "timeout")]
    assert rates == pytest.approx([0.5, 0.25, 0.25], abs=0.07)
    assert 1 < large_batch["mean_steps"] < 2


def test_seed_ranges_are_disjoint():
    assert TEST_SEEDS[1] <= VALIDATION_SEEDS[0] < VALIDATION_SEEDS[1] <= TRAINING_SEEDS[0]
    assert make_episode_seeds(3, 1000).max() < TEST_SEEDS[1]


class LookupAgent(Agent):
    """Takes a fixed action in each cell."""

    is_memoryless = False

    def __init__(self, actions, is_memoryless):
        self.actions, self.is_memoryless = actions, is_memoryless

    def act_batch(self, observations, env_indices):
        return self.actions[observations]


def create_maze_evaluator(env_count, **settings):
    Path("plan.txt").write_text("....#.\n.#....\n..!..E\n......")
    return Evaluator(MazeSettings(map="plan.txt", **settings), env_count)


@pytest.mark.parametrize("max_steps", [1, 2, 7, 101, 256])
def test_skipping_cycles_gives_the_records_of_stepping_them(max_steps):
    evaluator, seeds = create_maze_evaluator(7, max_steps=max_steps), make_episode_seeds(0, 20)
    for actions in np.random.default_rng(0).integers(4, size=(8, 24)):
        expected = evaluator.run_episodes(LookupAgent(actions, False), seeds)
        assert evaluator.run_episodes(LookupAgent(actions, True), seeds) == expected


def test_looping_episodes_are_not_stepped_to_their_limit():
    evaluator = create_maze_evaluator(4, max_steps=100_000, starts=[[0, 0]])
    records = evaluator.run_episodes(LookupAgent(np.zeros(24, int), True), make_episode_seeds(0, 4))
    assert {(r["length"], r["return"], r["timeout"]) for r in records} == {(100_000, -100_000, 1)}
    assert evaluator.decision_count < 100


def test_callback_sees_every_step_of_a_looping_episode_by_default():
    evaluator, calls = create_maze_evaluator(1, max_steps=50, starts=[[0, 0]]), []
    evaluator.run_episodes(
        LookupAgent(np.zeros(24, int), True), make_episode_seeds(0, 1), calls.append
    )
    assert len(calls) == 51


class SlowEnv(gymnasium.Env):
    """Succeeds in 2 steps or times out after 50, by its seed. A step takes one simulated second."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(1)
    clock = 0.0

    def reset(self, *, seed=None, options=None):
        self.remaining_steps = 2 if seed % 2 else 1000
        return 0, {}

    def step(self, action):
        SlowEnv.clock += 1
        self.remaining_steps -= 1
        return 0, 0.0, not self.remaining_steps, False, {"is_success": not self.remaining_steps}


gymnasium.register("Slow-v0", SlowEnv, max_episode_steps=50)


@pytest.mark.parametrize("time_budget", [1e-9, 300, 2000])
def test_time_budget_plays_a_prefix_and_counts_every_started_episode(monkeypatch, time_budget):
    monkeypatch.setattr(episode_budget, "time", SimpleNamespace(monotonic=lambda: SlowEnv.clock))
    monkeypatch.setattr(SlowEnv, "clock", 0.0)
    seeds = make_episode_seeds(0, 1000)
    evaluator = Evaluator(GymnasiumSettings(name="Slow-v0"), len(seeds))
    records = evaluator.run_episodes(
        LookupAgent(np.zeros(1, int), False), seeds, time_budget=time_budget
    )
    assert [record["success"] for record in records] == (seeds[: len(records)] % 2).tolist()
    assert sum(record["length"] for record in records) == SlowEnv.clock
    assert time_budget <= SlowEnv.clock <= time_budget + 50


def test_sufficient_time_budget_does_not_change_the_records():
    evaluator, seeds = create_maze_evaluator(16), make_episode_seeds(0, 200)
    expected = evaluator.run_episodes(ScriptedAgent(3, 1, 3), seeds)
    assert evaluator.run_episodes(ScriptedAgent(3, 1, 3), seeds, time_budget=1e6) == expected
