"""The baselines that commands can name. Importing this module imports none of their classes."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wayout.algos.core.agent import Agent
from wayout.common.errors import InputError
from wayout.envs.evacuation.config import SPREADING_FIRE_VARIANT
from wayout.envs.maze.config import LOCAL_VIEW_VARIANT

if TYPE_CHECKING:
    from wayout.envs.core.task_info import TaskInfo

ANY_VARIANT = "any task"
EXIT_VARIANTS = ("maze", "evacuation", SPREADING_FIRE_VARIANT)


@dataclass(frozen=True)
class BaselineEntry:
    """A baseline's classes, and what commands need to know about it."""

    class_paths: Mapping[str, str]
    """By task variant, or `ANY_VARIANT`: the class, as `module:Name` within this package."""
    is_oracle: bool = False
    """If true, `compare` counts a failure as avoidable in episodes where this baseline succeeds."""
    borrowed_attribute: str | None = None
    """If set, the class takes a trained `policy` that has this attribute."""
    route_presets: tuple[str, str] = ("maze", "evacuation")
    """The preset whose task it plays in `wayout route`: without `--diagonal`, and with it."""
    route_heuristic: bool | None = None
    """If set, `wayout route` searches the plan instead of running an episode: by A* if true, and
    by Dijkstra's algorithm if false."""

    def can_borrow_from(self, policy: Agent) -> bool:
        return self.borrowed_attribute is not None and hasattr(policy, self.borrowed_attribute)


BASELINES = {
    "random": BaselineEntry({ANY_VARIANT: "random_agent:RandomAgent"}),
    "dijkstra": BaselineEntry(
        dict.fromkeys(EXIT_VARIANTS, "planners:DijkstraAgent")
        | {LOCAL_VIEW_VARIANT: "local_view_planners:ShortestPathAgent"},
        route_heuristic=False,
    ),
    "astar": BaselineEntry(
        dict.fromkeys(EXIT_VARIANTS, "planners:AStarAgent")
        | {LOCAL_VIEW_VARIANT: "local_view_planners:ShortestPathAgent"},
        route_heuristic=True,
    ),
    "replan": BaselineEntry(
        {
            "maze": "replan:ReplanAgent",
            "evacuation": "replan:ReplanAgent",
            SPREADING_FIRE_VARIANT: "fire_planners:FireReplanAgent",
            LOCAL_VIEW_VARIANT: "local_view_planners:LocalViewReplanAgent",
        }
    ),
    "wary-replan": BaselineEntry(
        {LOCAL_VIEW_VARIANT: "local_view_planners:WaryReplanAgent"},
        route_presets=("any-building", "any-building"),
    ),
    "clairvoyant": BaselineEntry(
        {SPREADING_FIRE_VARIANT: "fire_planners:ClairvoyantAgent"}, is_oracle=True
    ),
    "potential-field": BaselineEntry(
        {"evacuation": "potential_field:PotentialFieldAgent"},
        route_presets=("evacuation", "evacuation"),
    ),
    "sweep": BaselineEntry({"fire": "sweep:SweepAgent"}, borrowed_attribute="detector"),
    "gradient": BaselineEntry({"source": "gradient:GradientAgent"}),
    "mcts-gp": BaselineEntry({"source": "mcts_gp:GaussianProcessAgent"}),
    "bayes": BaselineEntry(
        {"source": "bayes:BayesAgent", SPREADING_FIRE_VARIANT: "fire_planners:FireBayesAgent"}
    ),
    "infotaxis": BaselineEntry({"plume": "infotaxis:InfotaxisAgent"}),
    "pure-pursuit": BaselineEntry({"navigation": "controllers.pure_pursuit:PurePursuitAgent"}),
    "dwa": BaselineEntry({"navigation": "controllers.dwa:DwaAgent"}),
    "mppi": BaselineEntry({"navigation": "controllers.mppi:MppiAgent"}),
    "mppi-tracking": BaselineEntry({"navigation": "controllers.mppi_tracking:TrackingMppiAgent"}),
}


def get_baseline_class_path(name: str, variant: str) -> str:
    """Returns the baseline's class for `variant`, or raises `InputError` if it has none."""
    paths = BASELINES[name].class_paths
    if not (path := paths.get(variant, paths.get(ANY_VARIANT))):
        raise InputError(f"{name} is a baseline for {' or '.join(paths)}, not for {variant}")
    return f"{__package__}.{path}"


def make_baseline(
    name: str, task_info: TaskInfo, policy: Agent | None = None, **parameters: object
) -> Agent:
    """Builds the baseline `name` for a task.

    Args:
        policy: The trained policy that a baseline with a `borrowed_attribute` borrows from.
        parameters: Overrides of the keyword parameters of the baseline's class.
    """
    variant = task_info.settings.variant if task_info.settings else "a Gymnasium env"
    class_path, entry = get_baseline_class_path(name, variant), BASELINES[name]
    if entry.borrowed_attribute:
        if policy is None or not entry.can_borrow_from(policy):
            raise InputError(
                f"{name} borrows the {entry.borrowed_attribute} of a `{variant}` run: compare the "
                "two, or evaluate it with --spec RUN/spec.yaml"
            )
        parameters["policy"] = policy
    return pkgutil.resolve_name(class_path)(task_info, **parameters)
