"""Records what the plots of navigation episodes show. All points are on the plan's grid."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from wayout.envs.core.plot_context import EpisodeRecord, EpisodeRunner, get_base_env
from wayout.envs.maps.floor_plan import FloorPlan

if TYPE_CHECKING:
    from wayout.algos.core.agent import Agent
    from wayout.envs.navigation.env import NavigationVectorEnv


class Snapshot(NamedTuple):
    """The moving parts of an episode at one step."""

    step: int
    pose: np.ndarray
    footprint: np.ndarray
    people: np.ndarray
    people_velocities: np.ndarray
    """[person, 2], in cells per second."""
    path: np.ndarray
    scan_points: np.ndarray


class Scenery(NamedTuple):
    """The parts of an episode that do not move."""

    plan: FloorPlan
    boxes: np.ndarray
    goal: np.ndarray
    goal_tolerance: float
    """In metres."""


@dataclass
class Replay:
    scenery: Scenery
    positions: list[np.ndarray] = field(default_factory=list)
    """The robot's position at every step, from step 0."""
    snapshots: list[Snapshot] = field(default_factory=list)
    """Those of regularly spaced steps, and of the last one."""
    record: EpisodeRecord = field(default_factory=dict)


def get_outcome(record: EpisodeRecord) -> str:
    """Returns "success", "collided" or "timeout"."""
    return next((key for key in ("success", "collided") if record[key]), "timeout")


def capture_scenery(envs: NavigationVectorEnv, index: int) -> Scenery:
    goal, tolerance = envs.get_targets(index)[0], envs.settings.get_goal_tolerance()
    return Scenery(envs.get_plan(index), envs.get_boxes(index), goal, tolerance)


def capture_snapshot(envs: NavigationVectorEnv, index: int) -> Snapshot:
    return Snapshot(
        envs.get_step_count(index),
        envs.get_poses()[index],
        envs.get_footprint(index),
        envs.get_people(index),
        envs.get_people_velocities(index),
        envs.get_path(index),
        envs.get_ray_endpoints(index).astype(np.float32),
    )


def replay_episodes(
    runner: EpisodeRunner, agent: Agent, seeds: np.ndarray, strides: list[int]
) -> list[Replay]:
    """Plays one episode per seed, and takes a snapshot at each multiple of its stride.

    A stochastic agent may act otherwise than in its evaluation, so a replay has its own record.
    """
    envs = cast("NavigationVectorEnv", get_base_env(runner))
    replays: dict[int, Replay] = {}

    def record_step(episode_indices: np.ndarray) -> None:
        poses = envs.get_poses()
        for env_index in np.flatnonzero(episode_indices >= 0).tolist():
            if (index := int(episode_indices[env_index])) not in replays:
                replays[index] = Replay(capture_scenery(envs, env_index))
            replay, step = replays[index], envs.get_step_count(env_index)
            if step == len(replay.positions):  # the reset of another env repeats the call
                replay.positions.append(poses[env_index, :2])
                if step % strides[index] == 0 or envs.has_ended(env_index):
                    replay.snapshots.append(capture_snapshot(envs, env_index))

    for index, record in enumerate(runner.run_episodes(agent, seeds, record_step)):
        replays[index].record = record
    return [replays[index] for index in range(len(seeds))]
