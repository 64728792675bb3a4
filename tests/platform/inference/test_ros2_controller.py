"""The ROS 2 node's logic, with a scripted policy in place of a network."""

import math

import numpy as np
import pytest
from ros2_robot import RADIUS, ROOM, SimulatedRobot, compose, make_walls

from wayout.envs.navigation.config import RobotSettings
from wayout.envs.navigation.onboard import layout
from wayout.platform.inference.ros2 import lidar, safety
from wayout.platform.inference.ros2.controller import Controller
from wayout.platform.inference.ros2.lidar import Scan
from wayout.platform.inference.ros2.localization import Localization, Odometry, PoseEstimator
from wayout.platform.inference.ros2.parameters import Parameters
from wayout.platform.inference.ros2.paths import PathTracker
from wayout.platform.inference.ros2.poses import Pose

DISC, JACKAL = RobotSettings(radius=RADIUS).to_robot(), RobotSettings().to_robot()
PERIOD = DISC.period


class PursuitPolicy:
    """Heads for the path faster than the robot's limits allow, and ignores obstacles."""

    robot, field_of_view, max_range = DISC, math.radians(270), 10.0

    def __init__(self):
        self.observations, self.scan_intervals, self.reset_count = [], [], 0

    def reset(self):
        self.reset_count += 1

    def compute_command(self, observation, last_command, scan_interval):
        self.observations.append(observation)
        self.scan_intervals.append(scan_interval)
        bearing = math.atan2(observation[layout.PATH + 7], observation[layout.PATH + 6])
        return max(3 - 8 * abs(bearing), 0.1), 3 * bearing


class Simulation:
    def __init__(self, robot=None, **parameters):
        self.robot, self.policy = robot or SimulatedRobot(), PursuitPolicy()
        self.controller = Controller(self.policy, Parameters(**parameters))
        self.now, self.commands, self.codes = 100.0, [(0.0, 0.0)], []
        self.controller.set_goal("odom", (6, 0))

    def send_scan(self, **fields):
        scan = Scan(self.now, "base_link", **self.robot.read_scan())
        self.controller.add_scan(scan._replace(**fields), self.now)

    def send_odometry(self, **fields):
        robot = self.robot
        odometry = Odometry(self.now, "odom", "base_link", Pose(*robot.odom_pose), robot.velocity)
        self.controller.add_odometry(odometry._replace(**fields), self.now)

    def send_localization(self, error=(0, 0, 0)):
        pose = Pose(*compose(error, self.robot.pose))
        self.controller.add_localization(Localization(self.now, "map", pose), self.now)

    def run(self, step_count, scan=True, odometry=True):
        """Returns the last status. `scan` and `odometry` are False, True, or fields to replace."""
        for _ in range(step_count):
            for send, fields in ((self.send_scan, scan), (self.send_odometry, odometry)):
                if fields:
                    send(**({} if fields is True else fields))
            command, status = self.controller.compute_command(self.now)
            change = np.abs(np.subtract(command, self.commands[-1])) / PERIOD - 1e-9
            assert (change <= (DISC.max_acceleration, DISC.max_angular_acceleration)).all()
            assert DISC.min_speed <= command[0] <= DISC.max_speed
            assert abs(command[1]) <= DISC.max_turn_rate
            self.robot.velocity = self.commands[-1]  # a delay of one period
            self.robot.move(PERIOD)
            self.now += PERIOD
            self.commands.append(command)
            self.codes.append(status.code)
        return status


def convert_scan(robot, parameters=None, **fields):
    scan = Scan(0, "", **robot.read_scan())._replace(**fields)
    return lidar.convert_scan(scan, parameters or Parameters(), math.radians(270), 10.0)


def test_robot_stops_at_goal_without_overshoot_and_stays_there():
    simulation = Simulation()
    assert simulation.run(60).code == "goal_reached"
    assert max(simulation.commands) == pytest.approx((DISC.max_speed, 0))
    assert 5.5 <= simulation.robot.pose[0] <= 6
    assert simulation.commands[-10:] == [(0, 0)] * 10


def test_plan_in_map_frame_is_followed_around_wall():
    walls = np.concatenate([ROOM, make_walls((2, -3), (2, 0.5))])
    simulation = Simulation(SimulatedRobot(walls, pose=(0, -1, 2)), max_dead_reckoning=20)
    simulation.send_localization()  # before the first odometry, as a latched message can be
    simulation.controller.set_plan("map", np.array([(0, -1), (1, 1.6), (3, 1.6), (4, -1)]))
    simulation.controller.set_goal("map", (4, -1))  # Nav2 plans for the same goal_pose
    assert simulation.run(150).code == "goal_reached"
    assert math.dist(simulation.robot.pose[:2], (4, -1)) < 0.5
    assert simulation.robot.min_clearance > 0.1


def test_localization_jump_moves_path_but_not_tracker_pose():
    simulation = Simulation()
    simulation.controller.set_goal("map", (6, 0))
    simulation.send_localization()
    simulation.run(3)
    simulation.send_localization(error=(0, 1, 0))
    odom_pose = simulation.robot.odom_pose
    simulation.run(1)
    observation = simulation.policy.observations[-1]
    assert observation[:3] == pytest.approx(odom_pose)
    assert observation[layout.GOAL_Y] == pytest.approx(-1)


def test_late_localization_is_paired_with_odometry_of_its_stamp():
    estimator = PoseEstimator()
    for stamp in range(5):
        estimator.add_odometry(Odometry(stamp, "odom", "base", Pose(stamp, 0, 0), (1, 0)))
    estimator.add_localization(Localization(1.5, "map", Pose(10, 21.5, math.pi / 2)))
    assert estimator.correction.odom_pose == pytest.approx((10, 20, math.pi / 2))
    assert estimator.get_pose(4.25) == pytest.approx((4.25, 0, 0))


def test_robot_stops_when_localization_ceases_and_resumes_with_it():
    simulation = Simulation()
    simulation.controller.set_goal("map", (6, 0))
    simulation.send_localization()
    assert simulation.run(35).code == "stale_localization"
    assert simulation.commands[-1] == (0, 0)
    simulation.send_localization()
    assert simulation.run(1).code == "driving"


@pytest.mark.parametrize(
    ("messages", "expected_status"),
    [
        ({"scan": False}, "stale_scan"),
        ({"scan": {"stamp": 50.0}}, "stale_scan"),
        ({"odometry": False}, "stale_odom"),
        ({"odometry": {"velocity": (math.nan, 0)}}, "invalid_odom"),
        ({"odometry": {"frame": "other"}}, "no_goal: the odometry's frame changed"),
        ({"odometry": {"stamp": 50.0}}, "stale_odom"),
        ({"scan": {"frame": "laser"}}, "wrong_frame: the scan is in the frame 'laser'"),
        ({"scan": {"ranges": [math.nan, 0, 0.01, 9] * 90}}, "invalid_scan: fewer than 10%"),
        ({"scan": {"ranges": []}}, "invalid_scan"),
        ({"scan": {"ranges": [5] * 720}}, "invalid_scan: the scan has the wrong length"),
        ({"scan": {"range_max": 0}}, "invalid_scan: expected 0 <= range_min < range_max"),
        ({"scan": {"ranges": [5] * 181, "angle_min": -1.57}}, "invalid_scan: the scan's field of"),
        ({"scan": {"ranges": [-math.inf] + [5] * 359}}, "contact"),
    ],
)
def test_faulty_input_stops_robot(messages, expected_status):
    simulation = Simulation()
    assert simulation.run(8).code == "driving"
    assert str(simulation.run(13, **messages)).startswith(expected_status)
    assert simulation.commands[-1] == (0, 0)


def test_driving_resumes_with_a_reset_tracker():
    simulation = Simulation()
    assert simulation.run(1, scan=False, odometry=False).code == "no_odom"
    assert simulation.run(1, scan=False).code == "no_scan"
    simulation.run(3)
    simulation.run(7, scan=False)
    assert simulation.run(2).code == "driving"
    assert simulation.policy.reset_count == 2


@pytest.mark.parametrize("stamp", [0.0, 1e9])
def test_scan_with_unset_or_future_stamp_ages_from_its_arrival(stamp):
    simulation = Simulation()
    assert simulation.run(2, scan={"stamp": stamp}).code == "driving"
    assert simulation.run(6, scan=False).code == "stale_scan"


@pytest.mark.parametrize(
    ("frame", "points", "expected_code"),
    [
        ("map", [(3, 0)], "wrong_frame"),
        ("odom", [], "no_goal"),
        ("odom", [(0, 0), (math.nan, 0)], "invalid_goal"),
        ("odom", [(0, 0), (1e12, 0)], "invalid_goal"),
    ],
)
def test_unusable_plan_replaces_previous_goal(frame, points, expected_code):
    simulation = Simulation()
    simulation.run(3)
    simulation.controller.set_plan(frame, np.array(points))
    assert simulation.run(4).code == expected_code
    assert simulation.commands[-1] == (0, 0)


@pytest.mark.parametrize("obstacle", [((4, -3), (4, 3)), ((4, 0.1), (4, 0.14))])
def test_robot_brakes_for_wall_or_thin_post_that_policy_ignores(obstacle):
    simulation = Simulation(SimulatedRobot(np.concatenate([ROOM, make_walls(*obstacle)])))
    assert simulation.run(60).code == "collision_imminent"
    assert 0 < simulation.robot.min_clearance < 0.1


def test_robot_at_rest_executes_safe_half_of_unsafe_command():
    walls = np.concatenate([ROOM, make_walls((RADIUS + 0.02, -3), (RADIUS + 0.02, 3))])
    simulation = Simulation(SimulatedRobot(walls))
    simulation.policy.compute_command = lambda *_: (1.0, 1.0)
    assert simulation.run(3).code == "collision_imminent"
    assert simulation.commands[-1] == pytest.approx((0, 0.6))
    simulation.run(30)
    assert "driving" in simulation.codes
    assert simulation.robot.min_clearance > 0


def test_range_noise_does_not_stop_robot_in_narrow_corridor():
    walls = np.concatenate([make_walls((-1, y), (8, y)) for y in (-RADIUS - 0.06, RADIUS + 0.06)])
    simulation, rng = Simulation(SimulatedRobot(walls)), np.random.default_rng(0)
    for _ in range(50):
        ranges = simulation.robot.read_scan()["ranges"] + rng.normal(0, 0.02, 360)
        simulation.run(1, scan={"ranges": ranges})
    assert set(simulation.codes) == {"driving", "goal_reached"}


@pytest.mark.parametrize(
    ("point", "command", "is_imminent"),
    [
        ((1.0, 0.0), (2.0, 0.0), True),
        ((1.2, 0.0), (2.0, 0.0), False),
        ((0.6, 0.25), (2.0, 0.0), False),
        ((0.7, 0.45), (2.0, 2.0), True),
        ((0.7, 0.45), (2.0, -2.0), False),
        ((0.2, 0.24), (0.0, 2.0), True),  # a corner swings into the point
        ((0.235, 0.0), (0.1, 0.0), True),
        ((0.235, 0.0), (-0.3, 0.0), False),
    ],
)
def test_collision_check_sweeps_rectangle_along_arc(point, command, is_imminent):
    arguments = JACKAL, np.array([point]), (0, 0), command, 0.0, 0.01
    assert safety.is_collision_imminent(*arguments) == is_imminent


def test_slow_lidar_gives_policy_true_intervals_and_current_ranges():
    simulation = Simulation()
    for step in range(9):
        wall_distance = 8 - simulation.robot.pose[0]
        simulation.run(1, scan=step % 3 == 0 and {"range_max": 9, "ranges": [wall_distance] * 360})
        ranges = simulation.policy.observations[-1][layout.RANGES :]
        assert ranges[lidar.RAY_COUNT // 2] == pytest.approx(wall_distance, abs=1e-4)
    assert simulation.policy.scan_intervals == pytest.approx([0.1, 0, 0, 0.3, 0, 0, 0.3, 0, 0])


@pytest.mark.parametrize("is_upside_down", [False, True])
def test_mounted_lidar_points_lie_on_walls(is_upside_down):
    robot = SimulatedRobot(pose=(1, 1, 0), mount=(0.15, -0.05, 2), is_upside_down=is_upside_down)
    mount = {"lidar_x": 0.15, "lidar_y": -0.05, "lidar_yaw": 2, "lidar_upside_down": is_upside_down}
    cloud = convert_scan(robot, Parameters(**mount))
    offsets = np.abs(cloud.points[cloud.has_return] + (1, 1) - (3, 0)) - (5, 3)
    assert len(offsets) > 300
    np.testing.assert_allclose(offsets.max(1), 0, atol=1e-4)


def test_field_of_view_is_checked_after_rotation():
    fields = {"ranges": [5] * 271, "angle_min": math.radians(-135)}
    assert len(convert_scan(SimulatedRobot(), **fields).points) == 271
    with pytest.raises(ValueError, match="too narrow"):
        convert_scan(SimulatedRobot(), Parameters(lidar_yaw=math.pi), **fields)


def test_ranges_follow_rep_117():
    readings = [2.0, math.inf, 8.0, -math.inf, math.nan, 0.0, 0.04, 8.1]
    cloud = convert_scan(SimulatedRobot(), ranges=readings + [2.0] * 352)
    ranges = lidar.project_point_cloud(cloud, Pose(0, 0, 0))
    np.testing.assert_allclose(ranges[:16:2], [2, math.inf, math.inf, 0.05, *[math.nan] * 4], 1e-6)


def test_path_progress_does_not_skip_to_later_part_nearby():
    tracker = PathTracker("map", np.array([(0, 0), (5, 0), (5, 0.4), (0, 0.4)]))
    points, remaining_distance = tracker.advance(np.array([0, 0.1]))
    assert remaining_distance == pytest.approx(10.4, abs=0.1)
    points, _ = tracker.advance(np.array([1, 0.3]))
    assert points[0] == pytest.approx((1.3, 0), abs=0.06)


def test_path_is_joined_in_its_middle():
    points, _ = PathTracker("map", np.array([(0, 0), (20, 0)])).advance(np.array([12, 0]))
    assert points[0] == pytest.approx((12.25, 0))


@pytest.mark.parametrize(
    "values",
    [
        {"scan_timeout": 0},
        {"collision_margin": -1},
        {"lidar_x": math.nan},
        {"lidar_x": "0.1"},
        {"lidar_yaw": 180},
        {"stamped_cmd_vel": "false"},
    ],
)
def test_invalid_parameter_is_named(values):
    with pytest.raises(ValueError, match=next(iter(values))):
        Parameters(**values)
