"""Estimates the positions and velocities of moving people from consecutive scans.

Each local minimum of the range is fitted with a person-sized disc, and followed by a
constant-velocity Kalman filter. Such a disc can also slide along a wall as the robot drives. A
track therefore counts as moving only after it has entered or left space that a scan saw as free.
"""

import math

import numpy as np

from . import layout
from .jit import jit
from .motion import rotate_into
from .scans import BIN_COUNT, BIN_WIDTH, POINT_X, POINT_Y, RANGE, get_bin_index, is_seen_free

PERSON_RADIUS = 0.25
MAX_TRACKS, MAX_DISTANCE = 48, 7.0
# Columns of a track, which is in the frame of the pose. The variances hold for each axis.
X, Y, VELOCITY_X, VELOCITY_Y, POSITION_VARIANCE, COVARIANCE, VELOCITY_VARIANCE = range(7)
UNSEEN_SECONDS, MOVING_SECONDS, TRACK_SIZE = range(7, 10)
# A row of the history is a scan's bin ranges, followed by x, y, and the yaw's cosine and sine.
HISTORY_LENGTH, HISTORY_SIZE = 7, BIN_COUNT + 4
# At a high scan rate, a row is overwritten until it is this old.
HISTORY_SECONDS = 0.095
SCAN_COUNT, TRACK_COUNT, ROW_MICROSECONDS = range(3)

ACCELERATION_VARIANCE, INITIAL_VELOCITY_VARIANCE = 1.2**2, 1.3**2
FIT_RADIUS = 1.45 * PERSON_RADIUS  # from a disc's nearest point to its silhouette
FREE_MARGIN = 0.1
# Motion is tested on the rays that pass a disc's centre at these offsets, and at this depth behind
# the return, since a grazing ray sees the noisy return of a static wall as free space.
PROBE_OFFSETS, SURFACE_DEPTH = (0.0, -0.15, 0.15), 0.05
MAX_UNSEEN_SECONDS, MAX_UNSEEN_STATIC_SECONDS = 1.5, 0.25
MOTION_MEMORY_SECONDS, MIN_SPEED = 2.0, 0.15


def create_tracker_state(env_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns `tracks`, `history` and `counts` for each env. Zero its `counts` to reset an env."""
    return (
        np.zeros((env_count, MAX_TRACKS, TRACK_SIZE)),
        np.zeros((env_count, HISTORY_LENGTH, HISTORY_SIZE), np.float32),
        np.zeros((env_count, 3), np.int64),
    )


@jit
def track_people(
    observation: np.ndarray,
    scan: np.ndarray,
    period: float,
    tracks: np.ndarray,
    history: np.ndarray,
    counts: np.ndarray,
    people: np.ndarray,
) -> int:
    """Adds a binned `scan` to one env's state, and returns the number of moving people.

    The first rows of `people` [MAX_TRACKS, 4] receive their x, y and velocity in the robot's frame.
    """
    x, y = float(observation[layout.X]), float(observation[layout.Y])
    cos, sin = math.cos(float(observation[layout.YAW])), math.sin(float(observation[layout.YAW]))
    max_distance = min(MAX_DISTANCE, observation[layout.MAX_RANGE] - FREE_MARGIN)
    detection_count = _detect_discs(scan, max_distance, people)  # `people` is scratch until the end
    for index in range(detection_count):
        offset_x, offset_y = rotate_into(people[index, 0], people[index, 1], cos, -sin)
        people[index, 0], people[index, 1] = x + offset_x, y + offset_y
    track_count = _update_tracks(tracks, counts[TRACK_COUNT], people, detection_count, period)

    new_scan = history[counts[SCAN_COUNT] % HISTORY_LENGTH]
    for index in range(BIN_COUNT):
        new_scan[index] = scan[RANGE, index]
    new_scan[BIN_COUNT], new_scan[BIN_COUNT + 1] = x, y
    new_scan[BIN_COUNT + 2], new_scan[BIN_COUNT + 3] = cos, sin
    age = min(counts[SCAN_COUNT], HISTORY_LENGTH - 1)
    old_scan = history[(counts[SCAN_COUNT] - age) % HISTORY_LENGTH]
    age_seconds = age * period * math.ceil(HISTORY_SECONDS / max(period, 1e-3))
    kept_count = person_count = 0
    for index in range(track_count):
        track = tracks[index]
        forward, left = rotate_into(track[X] - x, track[Y] - y, cos, sin)
        velocity_x, velocity_y = rotate_into(track[VELOCITY_X], track[VELOCITY_Y], cos, sin)
        is_fast = velocity_x**2 + velocity_y**2 > MIN_SPEED**2
        if track[UNSEEN_SECONDS] > MAX_UNSEEN_STATIC_SECONDS:
            if track[MOVING_SECONDS] <= 0 or track[UNSEEN_SECONDS] > MAX_UNSEEN_SECONDS:
                continue
            if is_seen_free(scan[RANGE], forward, left, PERSON_RADIUS):
                continue
        elif is_fast and age > 0 and track[UNSEEN_SECONDS] == 0:
            old_x = track[X] - track[VELOCITY_X] * age_seconds
            old_y = track[Y] - track[VELOCITY_Y] * age_seconds
            if _is_surface_absent(new_scan, old_scan, track[X], track[Y]) or _is_surface_absent(
                old_scan, new_scan, old_x, old_y
            ):
                track[MOVING_SECONDS] = MOTION_MEMORY_SECONDS
        if is_fast and track[MOVING_SECONDS] > 0:
            people[person_count, 0], people[person_count, 1] = forward, left
            people[person_count, 2], people[person_count, 3] = velocity_x, velocity_y
            person_count += 1
        for column in range(TRACK_SIZE):
            tracks[kept_count, column] = track[column]
        kept_count += 1

    counts[ROW_MICROSECONDS] += round(period * 1e6)
    if counts[ROW_MICROSECONDS] >= HISTORY_SECONDS * 1e6:
        counts[SCAN_COUNT], counts[ROW_MICROSECONDS] = counts[SCAN_COUNT] + 1, 0
    counts[TRACK_COUNT] = kept_count
    return person_count


@jit
def _is_surface_absent(scan: np.ndarray, other_scan: np.ndarray, x: float, y: float) -> bool:
    """Whether one history row has a return on the disc at (x, y) that the other sees through."""
    scan_x, scan_y, cos, sin = scan[BIN_COUNT:]
    other_x, other_y, other_cos, other_sin = other_scan[BIN_COUNT:]
    forward, left = rotate_into(x - scan_x, y - scan_y, cos, sin)
    center_distance, center_bearing = math.hypot(forward, left) + 1e-9, math.atan2(left, forward)
    for offset in PROBE_OFFSETS:
        bearing = center_bearing + offset / center_distance
        distance = scan[get_bin_index(bearing)]
        if distance > 0 and 0 < center_distance - distance < 2 * PERSON_RADIUS:
            distance += SURFACE_DEPTH
            x, y = rotate_into(
                distance * math.cos(bearing), distance * math.sin(bearing), cos, -sin
            )
            x, y = rotate_into(scan_x + x - other_x, scan_y + y - other_y, other_cos, other_sin)
            if is_seen_free(other_scan, x, y, FREE_MARGIN):
                return True
    return False


@jit
def _detect_discs(scan: np.ndarray, max_distance: float, detections: np.ndarray) -> int:
    """Writes rows of x, y and variance, one for each point that has no nearer point beside it."""
    count = 0
    for index in range(BIN_COUNT):
        distance = scan[RANGE, index]
        if not 0 < distance < max_distance or count == MAX_TRACKS:
            continue
        seed_x, seed_y = scan[POINT_X, index], scan[POINT_Y, index]
        half_window = min(int(FIT_RADIUS / distance / BIN_WIDTH) + 1, BIN_COUNT // 6)
        is_nearest = True
        for step in range(2 * half_window):  # outward, so that most points are rejected at once
            other = (index + (step // 2 + 1) * (1 - 2 * (step % 2))) % BIN_COUNT
            if 0 < scan[RANGE, other] < distance and _is_near(scan, other, seed_x, seed_y):
                is_nearest = False
                break
        if is_nearest:
            detections[count, 0], detections[count, 1] = _fit_disc(scan, index, half_window)
            detections[count, 2] = (0.025 + 0.01 * distance) ** 2
            count += 1
    return count


@jit
def _is_near(scan: np.ndarray, index: int, x: float, y: float) -> bool:
    return (scan[POINT_X, index] - x) ** 2 + (scan[POINT_Y, index] - y) ** 2 < FIT_RADIUS**2


@jit
def _fit_disc(scan: np.ndarray, seed_index: int, half_window: int) -> tuple[float, float]:
    """Returns the centre of a disc through the points around the seed, by damped Gauss-Newton."""
    seed_x, seed_y = scan[POINT_X, seed_index], scan[POINT_Y, seed_index]
    scale = 1 + PERSON_RADIUS / scan[RANGE, seed_index]
    x, y = seed_x * scale, seed_y * scale
    for _ in range(2):
        xx, xy, yy, gradient_x, gradient_y = 0.1, 0.0, 0.1, 0.0, 0.0
        for offset in range(-half_window, half_window + 1):
            index = (seed_index + offset) % BIN_COUNT
            if scan[RANGE, index] > 0 and _is_near(scan, index, seed_x, seed_y):
                normal_x, normal_y = scan[POINT_X, index] - x, scan[POINT_Y, index] - y
                length = math.sqrt(normal_x**2 + normal_y**2) + 1e-9
                normal_x, normal_y = normal_x / length, normal_y / length
                xx += normal_x * normal_x
                xy += normal_x * normal_y
                yy += normal_y * normal_y
                gradient_x += normal_x * (length - PERSON_RADIUS)
                gradient_y += normal_y * (length - PERSON_RADIUS)
        determinant = xx * yy - xy * xy
        x += (yy * gradient_x - xy * gradient_y) / determinant
        y += (xx * gradient_y - xy * gradient_x) / determinant
    return x, y


@jit
def _update_tracks(
    tracks: np.ndarray, count: int, detections: np.ndarray, detection_count: int, period: float
) -> int:
    """Gives each track, oldest first, its nearest detection, and starts tracks from the rest."""
    for index in range(count):
        track = tracks[index]
        _predict_track(track, period)
        gate = min(0.15 + 2.5 * math.sqrt(track[POSITION_VARIANCE]), 0.55)
        nearest, nearest_squared = -1, gate**2
        for other in range(detection_count):
            squared = (detections[other, 0] - track[X]) ** 2 + (
                detections[other, 1] - track[Y]
            ) ** 2
            if squared < nearest_squared:
                nearest, nearest_squared = other, squared
        if nearest >= 0:
            _correct_track(track, detections[nearest])
            detection_count -= 1
            for column in range(3):
                detections[nearest, column] = detections[detection_count, column]
    for index in range(min(detection_count, MAX_TRACKS - count)):
        track = tracks[count]
        track[:] = 0.0
        track[X], track[Y] = detections[index, 0], detections[index, 1]
        track[POSITION_VARIANCE] = detections[index, 2]
        track[VELOCITY_VARIANCE] = INITIAL_VELOCITY_VARIANCE
        count += 1
    return count


@jit
def _predict_track(track: np.ndarray, period: float) -> None:
    noise = ACCELERATION_VARIANCE * period**2
    track[X] += track[VELOCITY_X] * period
    track[Y] += track[VELOCITY_Y] * period
    track[POSITION_VARIANCE] += period * (2 * track[COVARIANCE] + period * track[VELOCITY_VARIANCE])
    track[POSITION_VARIANCE] += noise * period**2 / 4
    track[COVARIANCE] += period * (track[VELOCITY_VARIANCE] + noise / 2)
    track[VELOCITY_VARIANCE] += noise
    track[UNSEEN_SECONDS] += period
    track[MOVING_SECONDS] -= period


@jit
def _correct_track(track: np.ndarray, detection: np.ndarray) -> None:
    position_gain = track[POSITION_VARIANCE] / (track[POSITION_VARIANCE] + detection[2])
    velocity_gain = track[COVARIANCE] / (track[POSITION_VARIANCE] + detection[2])
    for axis in range(2):
        innovation = detection[axis] - track[X + axis]
        track[X + axis] += position_gain * innovation
        track[VELOCITY_X + axis] += velocity_gain * innovation
    track[VELOCITY_VARIANCE] -= velocity_gain * track[COVARIANCE]
    track[COVARIANCE] *= 1 - position_gain
    track[POSITION_VARIANCE] *= 1 - position_gain
    track[UNSEEN_SECONDS] = 0.0
