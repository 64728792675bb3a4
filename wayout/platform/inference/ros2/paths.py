"""The robot's progress along a path that another node has planned."""

from __future__ import annotations

import math

import numpy as np

SPACING, MAX_LENGTH = 0.05, 10_000.0
# The nearest point is sought only this far ahead, because a later part may pass behind a wall.
SEARCH_DISTANCE = 2.0
MIN_LOOKAHEAD, LOCAL_LENGTH = 0.25, 5.0


class PathTracker:
    """A single point is a path too: the robot then heads straight for it."""

    def __init__(self, frame: str, points: np.ndarray) -> None:
        """Raises ValueError for `points` [n, 2] that are not finite, or are too far apart."""
        if not np.isfinite(points).all():
            raise ValueError("a position is not finite")
        distances = np.concatenate([[0.0], np.hypot(*np.diff(points, axis=0).T).cumsum()])
        if distances[-1] > MAX_LENGTH:
            raise ValueError(f"it is longer than the limit of {MAX_LENGTH:,.0f} m")
        samples = np.linspace(0.0, distances[-1], math.ceil(distances[-1] / SPACING) + 1)
        self._points = np.stack([np.interp(samples, distances, axis) for axis in points.T], 1)
        self._index: int | None = None
        self.frame, self.goal, self.length = frame, self._points[-1], float(distances[-1])

    def advance(self, position: np.ndarray) -> tuple[np.ndarray, float]:
        """Returns the next points [n, 2] from `position`, and the distance left to the goal."""
        if self._index is None:  # the first point that is about as near as any
            offsets = np.hypot(*(self._points - position).T)
            self._index = int(np.argmax(offsets < offsets.min() + MIN_LOOKAHEAD))
        window = self._points[self._index : self._index + round(SEARCH_DISTANCE / SPACING)]
        offsets = np.hypot(*(window - position).T)
        self._index += int(offsets.argmin())
        # The robot rejoins the path at an angle of at most 45 degrees.
        start = self._index + round(max(offsets.min(), MIN_LOOKAHEAD) / SPACING)
        start = min(start, len(self._points) - 1)
        path_length = (len(self._points) - 1 - self._index) * SPACING
        remaining_distance = max(path_length, math.dist(position, self.goal))
        return self._points[start : start + round(LOCAL_LENGTH / SPACING)], remaining_distance
