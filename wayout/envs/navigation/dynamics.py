"""The kernels that reset and step navigation episodes."""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from wayout.envs.core.base_env import DIED, RUNNING, SUCCEEDED, TIMED_OUT
from wayout.envs.core.rng import sample_uniform
from wayout.envs.maps.floor_plan import EXIT
from wayout.envs.maps.ray_casting import get_cell_kind
from wayout.envs.maps.shortest_paths import interpolate_distance
from wayout.envs.navigation import costmap
from wayout.envs.navigation import scene as columns
from wayout.envs.navigation.collision import compute_people_clearance, compute_static_clearance
from wayout.envs.navigation.global_planner import PATH_VERTEX_COUNT
from wayout.envs.navigation.lidar import OBSTACLES, Lidar, add_scan_errors, scan_grid, scan_objects
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.layout import Robot
from wayout.envs.navigation.onboard.motion import (
    STALL_SPEED,
    accelerate,
    advance_pose,
    clip,
    clip_command,
    compute_stall,
    update_recent_speed,
)
from wayout.envs.navigation.onboard.observation import write_path
from wayout.envs.navigation.scene import Scene, get_frame_people

# It extends the base class's episode record, whose x and y are in metres in this task.
STATE = np.dtype(
    [(name, "f8") for name in ("linear", "angular", "linear_gain", "angular_gain")]
    + [(name, "f8") for name in ("goal_x", "goal_y", "clearance", "min_clearance", "total_change")]
    + [("recent_speed", "f8")]
    + [(name, "i8") for name in ("delay", "frame", "step_limit")]
)
MAX_CLEARANCE = 0.5
OBSTACLE_SHAPING_DISTANCE, PERSON_SHAPING_DISTANCE = 0.25, 0.6
ANTICIPATION_SECONDS = 0.5
# Within this distance of a person, waiting and reversing have no penalty.
YIELDING_DISTANCE = 2.0
# Progress beyond this fraction of top speed earns less, so that slowing down for safety is cheap.
CRUISE_FRACTION, FAST_PROGRESS_WEIGHT = 0.5, 0.4
# The sweep advances by the clearance, and by at least this, which bounds an unnoticed overlap.
MIN_SWEEP_STEP = 0.002


class Rules(NamedTuple):
    """The task's settings, as the kernels take them."""

    tolerance: float
    radius: float
    """The robot's inscribed radius."""
    ends_at_exits: bool
    has_static_planner: bool
    max_delay: int
    gain_error: float
    range_noise: float
    dropout: float
    step_reward: float
    goal_reward: float
    collision_reward: float
    progress_shaping: float
    clearance_shaping: float
    smoothness_shaping: float
    anticipation_shaping: float
    stall_shaping: float
    reverse_shaping: float


# A typed list's methods are compiled at their first call from Python, and never cached.
@numba.njit(cache=True)
def make_scene_list(scene: Scene, length: int) -> Any:
    return numba.typed.List([scene] * length)


@numba.njit(cache=True)
def reset_episode(
    env: int,
    scene: Scene,
    scenes: Any,
    episodes: np.ndarray,
    states: np.ndarray,
    commands: np.ndarray,
    rng_states: np.ndarray,
    observations: np.ndarray,
    robot: Robot,
    lidar: Lidar,
    rules: Rules,
) -> None:
    scenes[env], episode, state = scene, episodes[env], states[env]
    start = scene.starts[int(sample_uniform(rng_states, env) * len(scene.starts))]
    episode.x, episode.y, episode.heading = start[columns.X], start[columns.Y], start[columns.YAW]
    episode.shortest, episode.travelled = start[columns.SHORTEST], 0.0
    episode.remaining, episode.steps, episode.outcome = episode.shortest, 0, RUNNING
    state.goal_x, state.goal_y = start[columns.GOAL_X], start[columns.GOAL_Y]
    state.frame, state.step_limit = start[columns.FRAME], start[columns.STEP_LIMIT]
    state.linear = state.angular = state.total_change = 0.0
    state.linear_gain = 1 + rules.gain_error * (2 * sample_uniform(rng_states, env) - 1)
    state.angular_gain = 1 + rules.gain_error * (2 * sample_uniform(rng_states, env) - 1)
    state.delay = int(sample_uniform(rng_states, env) * (rules.max_delay + 1))
    commands[env], state.recent_speed = 0.0, STALL_SPEED
    pose = episode.x, episode.y, episode.heading
    state.clearance = state.min_clearance = compute_static_clearance(
        scene.grid, scene.cell_size, scene.boxes, robot, pose, MAX_CLEARANCE
    )
    episode.remaining = _get_goal_distance(scene.distances, episode, state)
    path = np.empty((PATH_VERTEX_COUNT, 2))
    _observe(scene, episode, state, lidar, rules, rng_states, env, path, observations[env])


@numba.njit(cache=True)
def step_episodes(
    actions: np.ndarray,
    rewards: np.ndarray,
    shaping: np.ndarray,
    scenes: Any,
    episodes: np.ndarray,
    states: np.ndarray,
    commands: np.ndarray,
    rng_states: np.ndarray,
    observations: np.ndarray,
    robot: Robot,
    lidar: Lidar,
    rules: Rules,
) -> None:
    path, queue_length = np.empty((PATH_VERTEX_COUNT, 2)), commands.shape[1]
    for env in range(len(episodes)):
        episode, state = episodes[env], states[env]
        if episode.outcome != RUNNING:
            continue
        scene = scenes[env]
        newest, due = episode.steps % queue_length, (episode.steps - state.delay) % queue_length
        commands[env, newest, 0], commands[env, newest, 1] = clip_command(
            robot, actions[env, 0], actions[env, 1]
        )
        target_linear = state.linear_gain * commands[env, due, 0]
        target_angular = state.angular_gain * commands[env, due, 1]
        previous_angular = state.angular
        state.linear, state.angular = accelerate(
            robot, state.linear, state.angular, target_linear, target_angular
        )
        angular_change = abs(state.angular - previous_angular)
        state.total_change += angular_change
        person_clearance = _move(scene, episode, state, robot)
        future_clearance = _predict_people_clearance(scene, episode, state, robot)
        episode.steps += 1
        state.frame += 1

        rewards[env] = rules.step_reward
        if min(state.clearance, person_clearance) <= 0:
            episode.outcome, rewards[env] = DIED, rules.collision_reward
        elif _is_at_goal(scene, episode, state, rules):
            episode.outcome, rewards[env] = SUCCEEDED, rules.goal_reward
        elif episode.steps >= state.step_limit:
            episode.outcome = TIMED_OUT
        remaining = _get_goal_distance(scene.distances, episode, state)
        step = 1.5 * robot.max_speed * robot.period
        metres, episode.remaining = clip(episode.remaining - remaining, -step, step), remaining
        state.recent_speed = update_recent_speed(robot, state.recent_speed, metres / robot.period)
        shaping[env] = _shape_reward(
            state, metres, person_clearance, future_clearance, angular_change, robot, rules
        )
        _observe(scene, episode, state, lidar, rules, rng_states, env, path, observations[env])


@numba.njit(cache=True)
def _predict_people_clearance(scene: Scene, episode: Any, state: Any, robot: Robot) -> float:
    """Returns the distance to people after `ANTICIPATION_SECONDS`, if all keep their velocities."""
    pose = advance_pose(
        episode.x, episode.y, episode.heading, state.linear, 0.0, ANTICIPATION_SECONDS
    )
    fraction = 1 + ANTICIPATION_SECONDS / robot.period
    return compute_people_clearance(get_frame_people(scene, state.frame), robot, pose, fraction)


@numba.njit(cache=True)
def _shape_reward(
    state: Any,
    metres: float,
    person_clearance: float,
    future_clearance: float,
    angular_change: float,
    robot: Robot,
    rules: Rules,
) -> float:
    """Returns the shaping reward of a step that came `metres` closer to the goal."""
    progress = metres / (robot.max_speed * robot.period)
    progress -= (1 - FAST_PROGRESS_WEIGHT) * max(progress - CRUISE_FRACTION, 0.0)
    proximity = clip(1 - state.clearance / OBSTACLE_SHAPING_DISTANCE, 0.0, 1.0)
    # Creeping through a narrow passage costs little, so that the policy does not avoid it.
    obstacle_risk = proximity**2 * (0.2 + 0.8 * abs(state.linear) / max(robot.max_speed, 0.5))
    future_risk = clip(1 - future_clearance / PERSON_SHAPING_DISTANCE, 0.0, 1.0) ** 2
    person_risk = clip(1 - person_clearance / PERSON_SHAPING_DISTANCE, 0.0, 1.0) ** 2
    roughness = angular_change / (robot.max_angular_acceleration * robot.period)
    stall_penalty = rules.stall_shaping * compute_stall(state.recent_speed) ** 2
    stall_penalty += rules.reverse_shaping * max(-state.linear, 0.0) / max(-robot.min_speed, 1e-6)
    return (
        rules.progress_shaping * progress
        - rules.clearance_shaping * (obstacle_risk + person_risk)
        - rules.anticipation_shaping * (proximity * state.linear**2 + future_risk)
        - rules.smoothness_shaping * roughness
        - stall_penalty * (person_clearance > YIELDING_DISTANCE)
    )


@numba.njit(cache=True, error_model="numpy")
def _move(scene: Scene, episode: Any, state: Any, robot: Robot) -> float:
    """Moves for one period, or until the first contact. Returns the final distance to people."""
    people, start = get_frame_people(scene, state.frame), (episode.x, episode.y, episode.heading)
    # No point of the robot moves further than this, nor closes in further on a person.
    turning_radius = math.sqrt(robot.half_length**2 + robot.half_width**2)
    motion = (abs(state.linear) + abs(state.angular) * turning_radius) * robot.period
    person_motion = motion
    for index in range(len(people)):
        stride = abs(people[index, 2] - people[index, 0]) + abs(people[index, 3] - people[index, 1])
        person_motion = max(person_motion, motion + stride)
    limit = max(state.min_clearance, OBSTACLE_SHAPING_DISTANCE)
    fraction, pose, clearance = 0.0, start, state.clearance
    person_clearance = compute_people_clearance(people, robot, start, 0.0)
    # The end pose is tried first. If that leaves room for a contact, the sweep is conservative.
    is_first_try = True
    while fraction < 1 and min(clearance, person_clearance) > 0:
        advance = min(
            max(clearance, MIN_SWEEP_STEP) / motion,
            max(person_clearance, MIN_SWEEP_STEP) / person_motion,
        )
        end = 1.0 if is_first_try else min(fraction + advance, 1.0)
        end_pose = advance_pose(*start, state.linear, state.angular, end * robot.period)
        end_clearance = compute_static_clearance(
            scene.grid, scene.cell_size, scene.boxes, robot, end_pose, limit
        )
        end_person_clearance = compute_people_clearance(people, robot, end_pose, end)
        if not is_first_try or (
            clearance + end_clearance > motion
            and person_clearance + end_person_clearance > person_motion
        ):
            fraction, pose = end, end_pose
            clearance, person_clearance = end_clearance, end_person_clearance
            state.min_clearance = min(state.min_clearance, clearance, person_clearance)
        is_first_try = False
    episode.x, episode.y = pose[0], pose[1]
    episode.heading = (pose[2] + math.pi) % math.tau - math.pi
    episode.travelled += abs(state.linear) * robot.period * fraction
    state.clearance = clearance
    state.min_clearance = max(min(state.min_clearance, person_clearance), 0.0)
    return person_clearance


@numba.njit(cache=True, inline="always")
def _is_at_goal(scene: Scene, episode: Any, state: Any, rules: Rules) -> bool:
    if (episode.x - state.goal_x) ** 2 + (episode.y - state.goal_y) ** 2 <= rules.tolerance**2:
        return True
    x, y = episode.x / scene.cell_size + 1, episode.y / scene.cell_size + 1
    return rules.ends_at_exits and get_cell_kind(scene.grid, x, y) == EXIT


@numba.njit(cache=True)
def _get_goal_distance(distances: np.ndarray, episode: Any, state: Any) -> float:
    """Returns the true distance to the goal, or its last value in a cell that has none."""
    if not distances.size:
        return math.sqrt((episode.x - state.goal_x) ** 2 + (episode.y - state.goal_y) ** 2)
    x, y = episode.x / costmap.CELL_SIZE, episode.y / costmap.CELL_SIZE
    if distances[int(y), int(x)] == math.inf:
        return episode.remaining
    return interpolate_distance(distances, x, y)


@numba.njit(cache=True)
def _observe(
    scene: Scene,
    episode: Any,
    state: Any,
    lidar: Lidar,
    rules: Rules,
    rng_states: np.ndarray,
    env: int,
    path: np.ndarray,
    observation: np.ndarray,
) -> None:
    pose, ranges = (episode.x, episode.y, episode.heading), observation[layout.RANGES :]
    observation[layout.X], observation[layout.Y], observation[layout.YAW] = pose
    observation[layout.LINEAR], observation[layout.ANGULAR] = state.linear, state.angular
    scan_grid(lidar, scene.grid, scene.cell_size, pose, OBSTACLES, ranges)
    scan_objects(lidar, scene.boxes, get_frame_people(scene, state.frame), pose, ranges)
    add_scan_errors(ranges, lidar.max_range, rules.range_noise, rules.dropout, rng_states, env)
    if rules.has_static_planner:
        vertex_count = 0
        if scene.path_costs.size:
            x, y = costmap.find_path_start(scene.known_clearances, rules.radius, pose[0], pose[1])
            vertex_count = costmap.trace_path(scene.path_costs, x, y, rules.tolerance, path)
        write_path(observation, *pose, path[:vertex_count], state.goal_x, state.goal_y)
