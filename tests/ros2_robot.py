"""A simulated disc-shaped robot for the ROS 2 node's tests. It shares no code with Wayout."""

import math

import numpy as np

RADIUS, PERSON_RADIUS = 0.2, 0.25
RAY_COUNT, RANGE_MIN, RANGE_MAX = 360, 0.05, 8.0


def make_walls(*corners):
    """Returns the segments [n, 2, 2] of the line through `corners`."""
    return np.stack([corners[:-1], corners[1:]], 1).astype(float)


ROOM = make_walls((-2, -3), (8, -3), (8, 3), (-2, 3), (-2, -3))


def compose(parent, child):
    cos, sin = math.cos(parent[2]), math.sin(parent[2])
    x, y = parent[0] + cos * child[0] - sin * child[1], parent[1] + sin * child[0] + cos * child[1]
    return x, y, parent[2] + child[2]


class SimulatedRobot:
    """`pose` is in the map's frame. The odometry's frame is at the initial pose."""

    def __init__(self, walls=ROOM, pose=(0, 0, 0), mount=(0, 0, 0), is_upside_down=False):
        self.walls, self.mount, self.is_upside_down = walls, mount, is_upside_down
        self._initial_pose, self.odom_pose, self.velocity = pose, (0.0, 0.0, 0.0), (0.0, 0.0)
        self.people, self.min_clearance = [], math.inf

    @property
    def pose(self):
        return compose(self._initial_pose, self.odom_pose)

    def move(self, seconds):
        distance, turn = (value * seconds for value in self.velocity)
        step = distance * math.cos(turn / 2), distance * math.sin(turn / 2), turn
        self.odom_pose = compose(self.odom_pose, step)
        offsets, edges = self.pose[:2] - self.walls[:, 0], self.walls[:, 1] - self.walls[:, 0]
        fractions = np.clip((offsets * edges).sum(1) / (edges**2).sum(1), 0, 1)
        distances = np.linalg.norm(offsets - fractions[:, None] * edges, axis=1)
        self.min_clearance = min(self.min_clearance, distances.min() - RADIUS)

    def read_scan(self):
        """Returns the fields of a LaserScan over a full turn."""
        x, y, yaw = compose(self.pose, self.mount)
        angles = -math.pi + math.tau / RAY_COUNT * np.arange(RAY_COUNT)
        # Points and directions are complex numbers: a product's imaginary part is a cross product.
        rays = np.exp(1j * (yaw + (-angles if self.is_upside_down else angles)))[:, None]
        starts, ends = (self.walls @ (1, 1j)).T - complex(x, y)
        with np.errstate(divide="ignore", invalid="ignore"):
            determinants = (rays.conj() * (ends - starts)).imag
            distances = (starts.conj() * (ends - starts)).imag / determinants
            fractions = (starts.conj() * rays).imag / determinants
            is_hit = (distances > 0) & (fractions >= 0) & (fractions <= 1)
            ranges = np.where(is_hit, distances, math.inf).min(1)
            for person in self.people:
                center = (complex(*person) - complex(x, y)) / rays[:, 0]
                distances = center.real - np.sqrt(PERSON_RADIUS**2 - center.imag**2)
                ranges = np.where(distances > 0, np.minimum(ranges, distances), ranges)
        return {
            "ranges": np.where(ranges < RANGE_MAX, ranges, math.inf).tolist(),
            "angle_min": -math.pi,
            "angle_increment": math.tau / RAY_COUNT,
            "range_min": RANGE_MIN,
            "range_max": RANGE_MAX,
        }
