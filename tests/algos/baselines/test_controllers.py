import math
from dataclasses import dataclass, field

import numpy as np
import pytest
from gymnasium import spaces

from wayout.algos.baselines.controllers.drive import (
    DRIVE_STATE,
    get_gains,
    identify_drive,
    record_command,
)
from wayout.algos.baselines.controllers.obstacle_grid import (
    compute_clearances,
    create_obstacle_grid,
    fill_obstacle_grid,
)
from wayout.algos.baselines.controllers.obstacles import (
    OBSTACLE_STATE,
    compute_clearance,
    update_obstacles,
)
from wayout.algos.baselines.registry import make_baseline
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.navigation.config import NavigationSettings, RobotSettings
from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.motion import (
    accelerate,
    advance_pose,
    compute_footprint_distance,
    rotate_into,
)
from wayout.envs.navigation.onboard.observation import build_observation, write_path

NAMES = ["pure-pursuit", "dwa", "mppi", "mppi-tracking"]
JACKAL = RobotSettings()
DISC = RobotSettings(radius=0.2, min_speed=0, max_speed=0.26, max_turn_rate=1.8)
DISC_RADIUS = 0.25


def create_agent(name, robot=JACKAL, **parameters):
    settings = NavigationSettings(robot=robot)
    task_info = TaskInfo(spaces.Box(-np.inf, np.inf, (1,)), settings.action_space, settings)
    return make_baseline(name, task_info, **parameters)


@dataclass
class World:
    """A robot that starts at the origin, among discs [n, (x, y, velocity x, velocity y)]."""

    discs: list
    goal: tuple = (5.0, 0.0)
    waypoints: list = field(default_factory=list)
    robot: RobotSettings = field(default_factory=RobotSettings)
    pose: tuple = (0.0, 0.0, 0.0)
    velocity: tuple = (0.0, 0.0)
    delay: int = 1
    ray_count: int = 360

    def __post_init__(self):
        self.discs = np.array(self.discs, float).reshape(-1, 4)
        self.commands, self.observations, self.min_clearance = [], [], math.inf

    def observe(self):
        angles = np.linspace(-0.75 * math.pi, 0.75 * math.pi, self.ray_count)
        directions = np.exp(1j * (angles + self.pose[2]))[:, None]
        centers = ((self.discs[:, :2] - self.pose[:2]) @ [1, 1j]) / directions
        squared_depths = DISC_RADIUS**2 - centers.imag**2
        is_hit = (squared_depths > 0) & (centers.real > 0)
        ranges = np.where(is_hit, centers.real - np.sqrt(abs(squared_depths)), np.inf)
        scan = ranges.min(1, initial=np.inf), angles[0], angles[1] - angles[0], 10.0
        observation = build_observation(*scan, self.pose, self.velocity)
        ahead = [point for point in self.waypoints if point[0] > self.pose[0] + 0.2]
        write_path(observation, *self.pose, np.array(ahead, float).reshape(-1, 2), *self.goal)
        return observation

    def play(self, agent, step_count=200):
        """Returns whether the robot reaches the goal without a collision."""
        robot, env_indices = self.robot.to_robot(), np.array([0])
        agent.reset()
        for step in range(step_count):
            self.observations.append(self.observe())
            self.commands.append(agent.act_batch(self.observations[-1][None], env_indices)[0])
            command = self.commands[step - self.delay] if step >= self.delay else (0, 0)
            self.velocity = accelerate(robot, *self.velocity, *map(float, command))
            x, y, yaw = self.pose = advance_pose(*self.pose, *self.velocity, robot.period)
            self.discs[:, :2] += self.discs[:, 2:] * robot.period
            for offset in self.discs[:, :2] - (x, y):
                center = rotate_into(*offset, math.cos(yaw), math.sin(yaw))
                clearance = compute_footprint_distance(robot, *center) - DISC_RADIUS
                self.min_clearance = min(self.min_clearance, clearance)
            if self.min_clearance <= 0 or math.dist((x, y), self.goal) < 0.3:
                return self.min_clearance > 0
        return False


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("robot", "delay", "ray_count"), [(JACKAL, 2, 1500), (DISC, 0, 90)])
def test_controller_reaches_goal_around_obstacle_within_limits(name, robot, delay, ray_count):
    waypoints, pose = [(1.1, 0.65), (1.9, 0.65)], (0.0, 0.0, 2.5)
    world = World([1.5, 0, 0, 0], (3.0, 0.0), waypoints, robot, pose, (0.0, 0.0), delay, ray_count)
    assert world.play(agent := create_agent(name, robot))
    assert all(agent.action_space.contains(command) for command in world.commands)
    max_changes = np.array([robot.max_acceleration, robot.max_angular_acceleration]) / 10
    assert (np.abs(np.diff(world.commands[5:], axis=0)) < max_changes + 1e-4).all()


@pytest.mark.parametrize("name", NAMES)
def test_controller_never_hits_obstacle_on_its_path(name):
    world = World([3, 0.05, 0, 0])
    is_success = world.play(create_agent(name), 80)
    assert world.min_clearance > 0
    assert is_success or name in ("pure-pursuit", "dwa")  # a single arc needs a replanned path


@pytest.mark.parametrize("name", NAMES)
def test_controller_commands_zero_without_path(name):
    world, agent = World([], velocity=(1.0, 0.5)), create_agent(name)
    agent.reset()
    assert agent.act_batch(world.observe()[None], np.array([0])).any()
    observation = world.observe()
    observation[layout.HAS_PATH] = observation[layout.PATH : layout.RANGES] = 0
    for _ in range(50):  # longer than the timeout of the progress check
        assert not agent.act_batch(observation[None], np.array([0])).any()


@pytest.mark.parametrize("name", NAMES)
def test_commands_depend_on_neither_env_index_nor_batch_nor_earlier_episodes(name):
    agent = create_agent(name)
    worlds = World([3, -2, 0, 1, 2, 0.6, 0, 0]), World([2, -0.6, 0, 0], delay=0)
    for world in worlds:
        world.play(agent, 15)
    agent.reset_envs(env_indices := np.array([3, 0]))
    batches = np.stack([world.observations for world in worlds], axis=1)
    commands = [agent.act_batch(batch, env_indices) for batch in batches]
    np.testing.assert_array_equal(commands, np.stack([world.commands for world in worlds], axis=1))


def test_only_tracking_anticipates_crossing_person():
    def play(name):
        return World([4.0, -4.1, 0, 1.7], goal=(8.0, 0.0)).play(create_agent(name))

    assert play("mppi-tracking")
    assert not play("mppi")


def test_unknown_parameter_is_rejected():
    with pytest.raises(TypeError, match="dwa has no parameter temperature"):
        create_agent("dwa", temperature=1.0)


@pytest.mark.parametrize(("delay", "gains"), [(0, (1.1, 0.9)), (1, (0.9, 1.1)), (4, (1.0, 1.05))])
def test_drive_identification_finds_delay_and_gains(delay, gains):
    robot, drive, velocity = JACKAL.to_robot(), np.zeros(1, DRIVE_STATE)[0], (0.0, 0.0)
    commands = [np.zeros(2)] * delay + [1 + np.sin([step / 5, step / 3]) / 2 for step in range(40)]
    for applied, sent in zip(commands, commands[delay:], strict=False):
        identify_drive(robot, drive, World([], velocity=velocity).observe())
        record_command(drive, *sent)
        velocity = accelerate(robot, *velocity, *(applied * gains))
    assert drive["delay"] == delay
    assert get_gains(drive) == pytest.approx(gains, abs=0.005)


def test_obstacle_is_remembered_behind_field_of_view_and_cleared_within_it():
    robot, obstacles = JACKAL.to_robot(), np.zeros(1, OBSTACLE_STATE)[0]
    update_obstacles(robot, obstacles, World([1, 0, 0, 0]).observe())
    update_obstacles(robot, obstacles, World([], pose=(0.2, 0.0, math.pi)).observe())
    expected = 0.8 - DISC_RADIUS - robot.half_length
    assert compute_clearance(robot, obstacles, 0.0, 0.0, 0.0) == pytest.approx(expected, abs=0.01)
    update_obstacles(robot, obstacles, World([]).observe())
    assert obstacles["count"] == 0


@pytest.mark.parametrize("settings", [JACKAL, DISC, RobotSettings(length=1.2, width=0.4)])
def test_grid_clearance_matches_exact_footprint_distance(settings):
    robot, rng = settings.to_robot(), np.random.default_rng(0)
    obstacles, grid = np.zeros(1, OBSTACLE_STATE)[0], create_obstacle_grid(robot, 8.0, 0.5)
    world = World([1, 0.7, 0, 0, 1.2, -0.6, 0, 0, -0.3, 1.1, 0, 0], ray_count=720)
    update_obstacles(robot, obstacles, world.observe())
    fill_obstacle_grid(grid, obstacles)
    x, y, yaw = rng.uniform(-1, 1, (3, 500)) * [[1], [1], [math.pi]]
    poses = np.array([[x], [y], [np.cos(yaw)], [np.sin(yaw)]], np.float32)
    compute_clearances(robot, grid, poses, 0, clearances := np.zeros(500, np.float32))
    exact = np.array([compute_clearance(robot, obstacles, *pose) for pose in np.c_[x, y, yaw]])
    is_near = (exact > 0) & (exact < 0.3)
    assert is_near.sum() > 100
    np.testing.assert_allclose(clearances[is_near], exact[is_near], atol=0.03)
