"""A navigation policy's preprocessing and postprocessing, around its network."""

from __future__ import annotations

import math

import numpy as np

from . import layout
from .jit import jit
from .layout import Robot
from .motion import (
    STALL_SPEED,
    accelerate,
    advance_pose,
    clip,
    compute_footprint_distance,
    compute_stall,
    rotate_into,
    update_recent_speed,
)
from .scans import BIN_COUNT, BIN_WIDTH, POINT_X, POINT_Y, RANGE, bin_scan, fill_blind_bins
from .tracker import MAX_TRACKS, PERSON_RADIUS, create_tracker_state, track_people

SECTOR_BINS = 3
SECTOR_COUNT = BIN_COUNT // SECTOR_BINS
PATH_INDICES = (1, 3, 6, 10, 15)
# The velocities whose risk of meeting a person is a feature: degrees, and fractions of top speed.
PROBE_HEADINGS = (-110, -75, -50, -30, -15, 0, 15, 30, 50, 75, 110)
PROBE_SPEEDS = (0.3, 0.65, 1.0)
RISK_SECONDS, REACTION_SECONDS = 2.5, 0.15
PERSON_COUNT, PERSON_SIZE = 4, 5
# The arcs whose clearance is a feature: fractions of the top turn rate, and durations of segments.
ARC_TURNS, ARC_SECONDS = (-1.0, -0.5, -0.2, 0.0, 0.2, 0.5, 1.0), (0.2, 0.2, 0.3, 0.4)
ARC_SIZE, MAX_ARC_CLEARANCE = 1 + len(ARC_TURNS) * (len(ARC_SECONDS) - 1), 0.4
# Columns of an env's control state, which starts with its last command.
LINEAR, ANGULAR, HAS_PATH, RECENT_SPEED = range(4)
STATE_SIZE = 6 + 2 * len(PATH_INDICES)


class FeatureExtractor:
    """Turns observations into the network's inputs, and its outputs into commands, for each env.

    The features are the velocities, the last command, the path, the clearance in each sector of
    the scan, the nearest moving people, and the risk of meeting one at each of some velocities.
    """

    def __init__(self, robot: Robot, field_of_view: float, smoothing: float) -> None:
        self.robot, self._smoothing = robot, smoothing
        # The sectors behind the lidar's field of view show only what earlier scans saw.
        self._blind_angle = math.pi - field_of_view / 2
        moving = [
            (speed * robot.max_speed, math.radians(heading))
            for speed in PROBE_SPEEDS
            for heading in PROBE_HEADINGS
        ]
        speeds, headings = np.array([(0.0, 0.0), (robot.min_speed, 0.0), *moving]).T
        self._probes = np.stack(
            [speeds * np.cos(headings), speeds * np.sin(headings), speeds, np.abs(headings)]
        )
        self.size = STATE_SIZE + ARC_SIZE + SECTOR_COUNT + PERSON_COUNT * PERSON_SIZE + len(speeds)
        self._state = _create_state(1)

    def reset(self, env_indices: np.ndarray) -> None:
        if (missing_count := env_indices.max(initial=0) + 1 - len(self._state[0])) > 0:
            pairs = zip(self._state, _create_state(missing_count), strict=True)
            self._state = tuple(map(np.concatenate, pairs))
        *_, counts, memories, controls = self._state
        counts[env_indices] = memories[env_indices] = 0
        controls[env_indices] = 0, 0, 0, STALL_SPEED

    def compute_features(
        self, observations: np.ndarray, env_indices: np.ndarray, scan_interval: float | None = None
    ) -> np.ndarray:
        """Adds one observation to each episode, and returns float32 [env, `size`].

        `scan_interval` is the time since the previous scan; by default, the robot's period.
        """
        robot = self.robot if scan_interval is None else self.robot._replace(period=scan_interval)
        features = np.empty((len(env_indices), self.size), np.float32)
        constants = robot, self._blind_angle, self._probes
        _compute_features(observations, env_indices, features, *constants, *self._state)
        return features

    def set_last_commands(self, commands: np.ndarray, env_indices: np.ndarray) -> None:
        """Records the commands that were sent instead of those of `compute_commands`."""
        self._state[-1][env_indices, :2] = commands

    def compute_commands(self, velocities: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        """Smooths the network's `velocities` [env, 2] within the robot's acceleration limits.

        The command is zero where the last observation had no path.
        """
        controls = self._state[-1]
        _smooth_commands(self.robot, self._smoothing, velocities, env_indices, controls)
        return controls[env_indices, :2].astype(np.float32)


def _create_state(env_count: int) -> tuple[np.ndarray, ...]:
    memories, controls = np.zeros((env_count, BIN_COUNT, 3)), np.zeros((env_count, 4))
    controls[:, RECENT_SPEED] = STALL_SPEED
    return *create_tracker_state(env_count), memories, controls


@jit
def _smooth_commands(
    robot: Robot,
    smoothing: float,
    velocities: np.ndarray,
    env_indices: np.ndarray,
    controls: np.ndarray,
) -> None:
    for row, env in enumerate(env_indices):
        linear, angular = controls[env, LINEAR], controls[env, ANGULAR]
        target_angular = smoothing * angular + (1 - smoothing) * velocities[row, 1]
        controls[env, LINEAR], controls[env, ANGULAR] = accelerate(
            robot, linear, angular, float(velocities[row, 0]), target_angular
        )
        if not controls[env, HAS_PATH]:
            controls[env, :2] = 0.0


@jit
def _compute_features(
    observations: np.ndarray,
    env_indices: np.ndarray,
    features: np.ndarray,
    robot: Robot,
    blind_angle: float,
    probes: np.ndarray,
    tracks: np.ndarray,
    history: np.ndarray,
    counts: np.ndarray,
    memories: np.ndarray,
    controls: np.ndarray,
) -> None:
    scan, people = np.zeros((4, BIN_COUNT), np.float32), np.zeros((MAX_TRACKS, 4))
    points, sectors_start = np.zeros((2, BIN_COUNT), np.float32), STATE_SIZE + ARC_SIZE
    people_start = sectors_start + SECTOR_COUNT
    blind_sector_count = int(blind_angle / BIN_WIDTH / SECTOR_BINS + 0.501)
    risks_start = people_start + PERSON_COUNT * PERSON_SIZE
    for row, env in enumerate(env_indices):
        observation, output = observations[row], features[row]
        bin_scan(observation, scan)
        count = track_people(
            observation, scan, robot.period, tracks[env], history[env], counts[env], people
        )
        speed = float(observation[layout.LINEAR])
        controls[env, HAS_PATH] = observation[layout.HAS_PATH]
        path_x, path_y = observation[layout.PATH + 2], observation[layout.PATH + 3]
        path_speed = speed * path_x / (math.hypot(path_x, path_y) + 1e-6)
        controls[env, RECENT_SPEED] = update_recent_speed(
            robot, controls[env, RECENT_SPEED], path_speed
        )
        fill_blind_bins(observation, scan, memories[env], robot.period, blind_angle)
        _write_state(observation, controls[env], robot, output)
        _write_arcs(
            scan, speed, controls[env, ANGULAR], robot, points, output[STATE_SIZE:sectors_start]
        )
        _write_sectors(scan, robot, blind_sector_count, output[sectors_start:people_start])
        _write_risks(people[:count], speed, robot, probes, output[risks_start:])
        _write_people(people[:count], speed, output[people_start:risks_start])


@jit
def _write_state(
    observation: np.ndarray, control: np.ndarray, robot: Robot, output: np.ndarray
) -> None:
    output[0] = 2 * observation[layout.LINEAR] / robot.max_speed - 1
    output[1] = 2 * observation[layout.ANGULAR] / robot.max_turn_rate
    output[2] = 2 * control[LINEAR] / robot.max_speed - 1
    output[3] = 2 * control[ANGULAR] / robot.max_turn_rate
    output[4] = min(math.hypot(observation[layout.GOAL_X], observation[layout.GOAL_Y]), 4.0) / 2 - 1
    output[5] = 2 * compute_stall(control[RECENT_SPEED])
    for order, index in enumerate(PATH_INDICES):
        scale = 1.5 / ((index + 1) * layout.PATH_SPACING)
        for axis in range(2):
            value = observation[layout.PATH + 2 * index + axis] * scale
            output[6 + 2 * order + axis] = clip(value, -1.5, 1.5)


@jit
def _write_arcs(
    scan: np.ndarray,
    speed: float,
    turn_rate: float,
    robot: Robot,
    points: np.ndarray,
    output: np.ndarray,
) -> None:
    """Writes how near the footprint is to the scan now, and would come along each of some arcs."""
    speed = max(speed, 0.3 * robot.max_speed, min(0.3, robot.max_speed))
    reach = speed * sum(ARC_SECONDS) + robot.half_length + robot.half_width + robot.radius
    count = 0
    for index in range(BIN_COUNT):
        if 0 < scan[RANGE, index] < reach + MAX_ARC_CLEARANCE:
            points[0, count], points[1, count] = scan[POINT_X, index], scan[POINT_Y, index]
            count += 1
    output[0], index = _compute_proximity(points, count, robot, 0.0, 0.0, 0.0), 1
    for turn in ARC_TURNS:
        x, y, yaw, angular, proximity = 0.0, 0.0, 0.0, turn_rate, 0.0
        for segment, seconds in enumerate(ARC_SECONDS):
            step = robot.max_angular_acceleration * seconds / 2
            angular = clip(turn * robot.max_turn_rate, angular - step, angular + step)
            x, y, yaw = advance_pose(x, y, yaw, speed, angular, seconds)
            proximity = max(proximity, _compute_proximity(points, count, robot, x, y, yaw))
            if segment:
                output[index] = proximity
                index += 1


@jit
def _compute_proximity(
    points: np.ndarray, count: int, robot: Robot, x: float, y: float, yaw: float
) -> float:
    """Returns 2 if the footprint at this pose touches a point, falling to 0 with the clearance."""
    cos, sin, squared = math.cos(yaw), math.sin(yaw), math.inf
    for index in range(count):
        forward, left = rotate_into(points[0, index] - x, points[1, index] - y, cos, sin)
        gap_x = max(abs(forward) - robot.half_length, 0.0)
        gap_y = max(abs(left) - robot.half_width, 0.0)
        squared = min(squared, gap_x * gap_x + gap_y * gap_y)
    return 2 * clip(1 - (math.sqrt(squared) - robot.radius) / MAX_ARC_CLEARANCE, 0.0, 1.0) ** 2


@jit
def _write_sectors(scan: np.ndarray, robot: Robot, blind_count: int, output: np.ndarray) -> None:
    """Writes each sector's proximity: 2 at the footprint's edge, and near 0 far away."""
    scale = 0.15 + 0.15 * robot.max_speed
    for sector in range(len(output)):
        start = sector * SECTOR_BINS
        clearance = math.inf
        # A sector in view that has no valid reading widens until it has one.
        is_blind = min(sector, SECTOR_COUNT - 1 - sector) < blind_count
        for widening in range(1 if is_blind else BIN_COUNT // 2):
            for unwrapped in range(start - widening, start + SECTOR_BINS + widening):
                index = unwrapped % BIN_COUNT
                if scan[RANGE, index] > 0:
                    x, y = scan[POINT_X, index], scan[POINT_Y, index]
                    clearance = min(clearance, compute_footprint_distance(robot, x, y))
            if clearance < math.inf:
                break
        output[sector] = 2 * scale / (scale + max(clearance, 0.0)) - 0.4


@jit
def _write_risks(
    people: np.ndarray, speed: float, robot: Robot, probes: np.ndarray, output: np.ndarray
) -> None:
    """Writes, for each probe velocity, how closely and how soon it would meet a person."""
    output[:] = 0.0
    contact_distance = PERSON_RADIUS + robot.radius + (robot.half_length + robot.half_width) / 2
    for person in people:
        for probe in range(len(output)):
            # The robot keeps its velocity for about half of the time that the change takes.
            turn_seconds = probes[3, probe] / robot.max_turn_rate
            speed_seconds = abs(probes[2, probe] - speed) / robot.max_acceleration
            lag = REACTION_SECONDS + max(turn_seconds, speed_seconds) / 2
            closing_x, closing_y = person[2] - probes[0, probe], person[3] - probes[1, probe]
            x, y = person[0] + (person[2] - speed) * lag, person[1] + person[3] * lag
            seconds = -(x * closing_x + y * closing_y) / (closing_x**2 + closing_y**2 + 1e-6)
            seconds = clip(seconds, 0.0, RISK_SECONDS)
            miss = math.sqrt((x + closing_x * seconds) ** 2 + (y + closing_y * seconds) ** 2)
            proximity = clip((contact_distance + 0.7 - miss) / 0.9, 0.0, 1.0)
            output[probe] = max(output[probe], proximity * (2.0 - 0.6 * seconds))


@jit
def _write_people(people: np.ndarray, speed: float, output: np.ndarray) -> None:
    """Writes the people who will be nearest in half a second, faded out with that distance."""
    output[:] = 0.0
    for order in range(min(len(people), PERSON_COUNT)):
        nearest, nearest_distance = 0, math.inf
        for index in range(len(people)):
            x, y = people[index, 0] + (people[index, 2] - speed) / 2, people[index, 1]
            distance = math.sqrt(x**2 + (y + people[index, 3] / 2) ** 2)
            if distance < nearest_distance:
                nearest, nearest_distance = index, distance
        weight = 1 / (1 + (nearest_distance / 1.5) ** 2)
        for column in range(4):
            output[order * PERSON_SIZE + column] = weight * people[nearest, column]
        output[order * PERSON_SIZE + 4] = 2 * weight
        people[nearest, 0] = math.inf  # excludes it from the next search
