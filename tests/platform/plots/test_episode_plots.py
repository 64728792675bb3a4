import pkgutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from gymnasium.vector import VectorObservationWrapper
from PIL import Image
from support import PROJECT_ROOT

import wayout
from wayout.algos.core.agent import Agent
from wayout.algos.off_policy import plots as value_plots
from wayout.envs.core.plot_context import PlotContext
from wayout.envs.registry import TASKS
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.evaluator import Evaluator
from wayout.platform.plots.animation import MAX_FRAMES, write_animation
from wayout.platform.plots.episodes import draw_episode_plots

MAZE_RUN = PROJECT_ROOT / "tests/fixtures/version-1/maze"


class ZeroObservation(VectorObservationWrapper):
    def observations(self, observations):
        return np.zeros_like(observations)


class RandomWalker(Agent):
    """Its generator is never reseeded, so a replay differs from the evaluated episode."""

    plot_functions = (f"{__name__}:write_example_seed",)

    def __init__(self, envs):
        super().__init__(envs.single_observation_space, envs.single_action_space)
        self.rng = np.random.default_rng(0)

    def act_batch(self, observations, env_indices):
        return self.rng.integers(4, size=len(env_indices))


def write_example_seed(context):
    (context.output_directory / "seed.txt").write_text(str(context.seeds[context.example_index]))


def make_context(task, agent):
    seeds = np.arange(100, 104)
    records = Evaluator(task, len(seeds)).run_episodes(agent, seeds)
    return PlotContext(task, agent, seeds, records, Path(), Evaluator)


@pytest.mark.parametrize("name", TASKS)
def test_task_plot_functions_are_importable(name):
    task = load_spec(name).task
    for function in filter(None, (*task.plot_functions, task.field_plot_function)):
        assert callable(pkgutil.resolve_name(function))


def test_stochastic_agent_gets_common_plots_and_its_own():
    task = load_spec("maze").task
    draw_episode_plots(make_context(task, RandomWalker(Evaluator(task, 1).envs)))
    names = {path.name for path in Path().iterdir()}
    assert names == {"routes.png", "plan.png", "episode.gif", "seed.txt"}
    assert 100 <= int(Path("seed.txt").read_text()) < 104


def test_value_map_uses_wrapped_observations():
    wrappers = {"task.wrappers": [f"{__name__}:ZeroObservation"]}
    distinct_value_counts = []
    for overrides in ({}, wrappers):
        task = load_spec(MAZE_RUN / "spec.yaml", overrides).task
        with mock.patch.object(value_plots, "draw_cells", wraps=value_plots.draw_cells) as spy:
            draw_episode_plots(make_context(task, wayout.load_policy(MAZE_RUN)))
        values = spy.call_args.args[2]
        distinct_value_counts.append(len(np.unique(values[np.isfinite(values)].round(4))))
    assert distinct_value_counts[0] > distinct_value_counts[1] == 1


@pytest.mark.parametrize("pose_count", [2, 100_000])
def test_animation_has_bounded_frame_count_if_pose_count_is_wrong(pose_count):
    Path("corridor.txt").write_text("E" + "." * 80 + "S" + "." * 20)
    task = load_spec("maze", {"task.map": "corridor.txt", "task.max_steps": 300}).task
    evaluator = Evaluator(task, 1)
    write_animation(evaluator, RandomWalker(evaluator.envs), 0, pose_count, Path("episode.gif"))
    with Image.open("episode.gif") as animation:
        assert 1 <= animation.n_frames <= MAX_FRAMES
