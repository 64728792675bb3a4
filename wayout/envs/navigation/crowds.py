"""Crowds that ignore the robot: recorded tracks, and synthetic groups of walkers."""

import math

import numba
import numpy as np

from wayout.common.errors import InputError

# For this long after a person appears, scans see them but contact does not count.
GRACE_SECONDS = 1.0
MAX_PERSON_FRAMES = 20_000_000
MIN_START_DISTANCE = 2.0


def resample_tracks(tracks: list[np.ndarray], period: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns a scene's `people` and `frame_starts` for tracks of rows (time, x, y)."""
    start_time = min(track[0, 0] for track in tracks)
    duration = max(track[-1, 0] for track in tracks) - start_time
    if max(duration, sum(np.ptp(track[:, 0]) for track in tracks)) / period > MAX_PERSON_FRAMES:
        raise InputError(
            f"the tracks exceed the limit of {MAX_PERSON_FRAMES:,} control periods; "
            "times must be in seconds"
        )
    frames, rows = [], []
    for track in tracks:
        times = (track[:, 0] - start_time) / period
        frames.append(indices := np.arange(math.ceil(times[0] - 1e-6), int(times[-1] + 1e-6)))
        columns = [np.interp(indices + k, times, track[:, axis]) for k in (0, 1) for axis in (1, 2)]
        rows.append(np.column_stack([*columns, indices - times[0] > GRACE_SECONDS / period - 1e-6]))
    all_frames = np.concatenate(frames)
    people = np.concatenate(rows)[np.argsort(all_frames, kind="stable")].astype(np.float32)
    return people, np.concatenate([[0], np.bincount(all_frames).cumsum()])


def generate_crowd(
    rng: np.random.Generator, half_extents: np.ndarray, frame_count: int, period: float
) -> np.ndarray:
    """Returns [frame, person, 5] rows of `Scene.people`, in a rectangle around the origin.

    Groups of 1 to 4 walk side by side, mostly along the x axis or in all directions, with drifting
    speeds and headings. A group that leaves, or whose time is up, is replaced by a new one.
    """
    density = math.exp(rng.uniform(math.log(0.03), math.log(0.35)))
    person_count = int(np.clip(4 * half_extents.prod() * density, 3, 70))
    group_sizes = rng.choice([1, 2, 3, 4], person_count, p=[0.55, 0.3, 0.1, 0.05])
    group_sizes = group_sizes[group_sizes.cumsum() - group_sizes < person_count]
    # Denser crowds walk more slowly.
    mean_speed = rng.uniform(0.6, 2.2 - 3 * density)
    style = mean_speed, rng.choice([0.15, 0.5, 3.0]), rng.uniform(0, 0.3), rng.uniform(0.05, 0.35)
    return _simulate_groups(rng, group_sizes, half_extents, frame_count, period, *style)


@numba.njit(cache=True)
def _simulate_groups(
    rng: np.random.Generator,
    group_sizes: np.ndarray,
    half_extents: np.ndarray,
    frame_count: int,
    period: float,
    mean_speed: float,
    heading_spread: float,
    standing_fraction: float,
    turn_rate_spread: float,
) -> np.ndarray:
    people, first = np.empty((frame_count, group_sizes.sum(), 5), np.float32), 0
    half_x, half_y, diffusion = half_extents[0], half_extents[1], math.sqrt(2 * period)
    for size in group_sizes:
        frame = 0
        while frame < frame_count:
            x, y = rng.uniform(-half_x, half_x), rng.uniform(-half_y, half_y)
            heading = math.pi * rng.integers(0, 2) + heading_spread * rng.standard_normal()
            speed = max(mean_speed * (1 + 0.25 * rng.standard_normal()), 0.2)
            if rng.random() < standing_fraction / 2:
                speed = 0.0
            elif frame and rng.random() < 0.85:  # moves it back to where it enters
                cos, sin = math.cos(heading), math.sin(heading)
                distance = min(
                    (half_x + x * np.sign(cos)) / (abs(cos) + 1e-9),
                    (half_y + y * np.sign(sin)) / (abs(sin) + 1e-9),
                )
                x, y = x - 0.99 * distance * cos, y - 0.99 * distance * sin
            spacing, formation = rng.uniform(0.5, 0.9), heading + 0.4 * rng.standard_normal()
            offsets = (np.arange(size) - (size - 1) / 2) * spacing
            xs, ys = x - offsets * math.sin(formation), y + offsets * math.cos(formation)
            drifts, turn_rate, target_speed = np.zeros((size, 2)), 0.0, speed
            for age in range(min(int(rng.uniform(5, 40) / period), frame_count - frame)):
                if rng.random() < 0.04 * period:  # it stops, starts or changes its pace
                    target_speed = mean_speed * max(rng.uniform(-0.4, 1.3), 0.0)
                speed += min(1.5 * period, 1.0) * (target_speed - speed)
                turn_rate += (
                    turn_rate_spread * diffusion * rng.standard_normal() - turn_rate * period
                )
                heading += turn_rate * period
                step_x, step_y = (
                    speed * period * math.cos(heading),
                    speed * period * math.sin(heading),
                )
                for member in range(size):
                    for axis in range(2):
                        noise = (0.02 + 0.1 * speed) * diffusion * rng.standard_normal()
                        drifts[member, axis] += noise - min(2 * period, 1.0) * drifts[member, axis]
                    row = people[frame, first + member]
                    row[0], row[1] = xs[member], ys[member]
                    xs[member] += step_x + drifts[member, 0] * period
                    ys[member] += step_y + drifts[member, 1] * period
                    row[2], row[3] = xs[member], ys[member]
                    row[4] = age * period > GRACE_SECONDS - 1e-6 or age == frame
                x, y, frame = x + step_x, y + step_y, frame + 1
                if abs(x) > half_x or abs(y) > half_y:
                    break
        first += size
    return people
