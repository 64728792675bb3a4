"""Planar rigid transforms."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np


class Pose(NamedTuple):
    """The pose of a child frame in a parent frame."""

    x: float
    y: float
    yaw: float

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Converts `points` [..., 2] from the child frame to the parent frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return points @ np.array([[cos, sin], [-sin, cos]]) + (self.x, self.y)

    def compose(self, child: Pose) -> Pose:
        """Converts the pose `child` from the child frame to the parent frame."""
        x, y = self.transform_points(np.array(child[:2])).tolist()
        return Pose(x, y, math.remainder(self.yaw + child.yaw, math.tau))

    def invert(self) -> Pose:
        return Pose(0.0, 0.0, -self.yaw).compose(Pose(-self.x, -self.y, 0.0))
