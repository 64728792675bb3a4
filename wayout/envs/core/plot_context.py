"""The argument of the plot functions that tasks and agents list in `plot_functions`."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
from gymnasium.vector import VectorEnv

from wayout.envs.core.plan_config import PlanSettings

if TYPE_CHECKING:
    from wayout.algos.core.agent import Agent
    from wayout.envs.core.base_env import BaseVectorEnv

type EpisodeRecord = dict[str, float]


class EpisodeRunner(Protocol):
    """The part of the evaluator that plots use."""

    @property
    def envs(self) -> VectorEnv:
        """The task's vector env, inside any `task.wrappers`."""

    def run_episodes(
        self,
        agent: Agent,
        seeds: np.ndarray,
        callback: Callable[[np.ndarray], None] | None = None,
        options: dict[str, Any] | None = None,
        /,
        *,
        skip_cycles: bool = False,
    ) -> list[EpisodeRecord]:
        """Runs one episode per seed, with the reset `options`, and returns their records.

        `callback` runs after each reset and step, with the index into `seeds` of each env's
        episode, or -1 for an idle env.
        """


@dataclass(frozen=True)
class PlotContext[TaskT: PlanSettings = PlanSettings, AgentT: Agent = Agent]:
    """A finished evaluation, and the means to replay its episodes."""

    task: TaskT
    agent: AgentT
    seeds: np.ndarray
    """The seed of each evaluated episode."""
    records: list[EpisodeRecord]
    """The metrics of each episode, in the order of `seeds`."""
    output_directory: Path
    make_runner: Callable[[PlanSettings, int], EpisodeRunner]
    """Builds a runner for a task, with at most the given number of envs."""
    example_index: int = 0
    """The index into `seeds` of the episode that single-episode plots show."""


class EpisodePlots(Protocol):
    """The functions of a task's `episode_plot_module`."""

    def draw_routes(self, context: PlotContext) -> object:
        """Writes routes.png."""

    def draw_episode_plots(self, context: PlotContext) -> None:
        """Writes routes.png and episode.gif."""

    def draw_comparison(self, contexts: dict[str, PlotContext]) -> None:
        """Plots several agents, by name, that played the same episodes."""


def load_episode_plots(task: PlanSettings) -> EpisodePlots | None:
    """Returns None if the task uses the common plots."""
    name = task.episode_plot_module
    return cast(EpisodePlots, importlib.import_module(name)) if name else None


def get_base_env(runner: EpisodeRunner) -> BaseVectorEnv:
    """Returns the unwrapped env, for its state. Agents take observations from `runner.envs`."""
    return cast("BaseVectorEnv", runner.envs.unwrapped)
