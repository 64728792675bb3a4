"""The robot's pose at any recent time, from odometry and a localization's correction of it."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from wayout.envs.navigation.onboard.motion import advance_pose

from .poses import Pose

HISTORY_SECONDS, MAX_HISTORY_LENGTH = 10.0, 10_000
# A message that is older than its predecessor by more than this means that the clock was reset.
MAX_REORDERING_SECONDS = 1.0


class Odometry(NamedTuple):
    stamp: float
    frame: str
    child_frame: str
    pose: Pose
    velocity: tuple[float, float]


class Localization(NamedTuple):
    stamp: float
    frame: str
    pose: Pose


class Correction(NamedTuple):
    frame: str
    odom_pose: Pose
    """The pose of the odometry's frame in `frame`."""


class PoseEstimator:
    """Keeps the two sources apart: odometry is continuous, and a localization is rare and jumps."""

    def __init__(self) -> None:
        self._history: deque[Odometry] = deque(maxlen=MAX_HISTORY_LENGTH)
        self._pending: Localization | None = None
        self.correction: Correction | None = None
        self.dead_reckoning_distance = 0.0

    @property
    def odometry(self) -> Odometry | None:
        return self._history[-1] if self._history else None

    def add_odometry(self, odometry: Odometry) -> bool:
        """Returns whether the odometry has restarted, which invalidates all earlier poses."""
        previous, has_restarted = self.odometry, False
        if previous:
            interval = odometry.stamp - previous.stamp
            has_restarted = odometry.frame != previous.frame or interval < -MAX_REORDERING_SECONDS
            if has_restarted:
                self._history.clear()
                self.correction = None
            elif interval < 0:
                return False
            else:
                self.dead_reckoning_distance += math.dist(odometry.pose[:2], previous.pose[:2])
        self._history.append(odometry)
        while self._history[0].stamp < odometry.stamp - HISTORY_SECONDS:
            self._history.popleft()
        self._update_correction()
        return has_restarted

    def add_localization(self, localization: Localization) -> None:
        self._pending = localization
        self._update_correction()

    def get_pose(self, stamp: float) -> Pose:
        """Returns the pose in the odometry's frame. Before the history, it is the oldest pose."""
        after = None
        for before in reversed(self._history):
            if before.stamp <= stamp:
                break
            after = before
        else:
            return before.pose
        elapsed = stamp - before.stamp
        if after is None:
            return Pose(*advance_pose(*before.pose, *before.velocity, elapsed))
        fraction = elapsed / (after.stamp - before.stamp)
        offset = before.pose.invert().compose(after.pose)
        return before.pose.compose(Pose(*(fraction * value for value in offset)))

    def _update_correction(self) -> None:
        """A localization is paired with the odometry of its stamp, once that has arrived."""
        if self._pending and self.odometry and self.odometry.stamp >= self._pending.stamp:
            stamp, frame, pose = self._pending
            self.correction = Correction(frame, pose.compose(self.get_pose(stamp).invert()))
            self._pending, self.dead_reckoning_distance = None, 0.0
