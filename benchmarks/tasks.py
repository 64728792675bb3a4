"""Env steps per second with random actions, and ir-sim on the same plan with the same rays."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np

import wayout  # noqa: F401 (it registers the tasks)
from wayout.common.files import dump_yaml
from wayout.envs.maps.floor_plan import WALL

MEASUREMENT_SECONDS = 1.5
EVACUATION_ID, RAY_COUNT = "wayout/Evacuation-v0", 7


def _measure_step_rate(run_steps: Callable[[], int]) -> float:
    run_steps()
    start_time, step_count = time.perf_counter(), 0
    while time.perf_counter() - start_time < MEASUREMENT_SECONDS:
        step_count += run_steps()
    return step_count / (time.perf_counter() - start_time)


def measure_vector_env(env_id: str, num_envs: int = 1024) -> float:
    envs = gymnasium.make_vec(env_id, num_envs)
    actions = [envs.action_space.sample() for _ in range(256)]
    envs.reset(seed=0)
    return _measure_step_rate(lambda: num_envs * len([envs.step(action)[2] for action in actions]))


def measure_single_env(env_id: str) -> float:
    env = gymnasium.make(env_id)
    actions = [env.action_space.sample() for _ in range(256)]
    env.reset(seed=0)

    def run_steps() -> int:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return len(actions)

    return _measure_step_rate(run_steps)


def _cover_with_rectangles(is_wall: np.ndarray) -> list[tuple[int, int, int, int]]:
    """Returns a greedy cover of `is_wall` by rectangles, as (top, left, height, width)."""
    is_uncovered, rectangles = np.pad(is_wall, (0, 1)), []
    while is_uncovered.any():
        top, left = np.argwhere(is_uncovered)[0].tolist()
        width = int(is_uncovered[top, left:].argmin())
        height = int(is_uncovered[top:, left : left + width].all(1).argmin())
        is_uncovered[top : top + height, left : left + width] = False
        rectangles.append((top, left, height, width))
    return rectangles


def measure_ir_sim(robot_count: int) -> float:
    """Measures `robot_count` robots in one headless world, with rays that sense only walls."""
    import irsim

    envs = gymnasium.make_vec(EVACUATION_ID, robot_count).unwrapped
    envs.reset(seed=0)
    cell_size, row_count = envs.plan.cell_size, envs.plan.height
    walls = [
        {
            "shape": {
                "name": "rectangle",
                "length": width * cell_size,
                "width": height * cell_size,
            },
            "state": [
                (left + width / 2) * cell_size,
                (row_count - top - height / 2) * cell_size,
                0,
            ],
        }
        for top, left, height, width in _cover_with_rectangles(envs.plan.cells == WALL)
    ]
    lidar = {"name": "lidar2d", "range_max": 20, "angle_range": 4.7, "number": RAY_COUNT}
    robot = {"kinematics": {"name": "diff"}, "shape": {"name": "circle", "radius": 0.01}}
    robot["unobstructed"] = True  # no collisions, and invisible to other robots' rays
    robots = [
        robot | {"state": [x * cell_size, (row_count - y) * cell_size, heading], "sensors": [lidar]}
        for x, y, heading in envs.get_poses().tolist()
    ]
    world = {
        "width": envs.plan.width * cell_size,
        "height": row_count * cell_size,
        "step_time": 0.5,
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "world.yaml")
        path.write_text(dump_yaml({"world": world, "robot": robots, "obstacle": walls}))
        env = irsim.make(str(path), headless=True, log_level="CRITICAL")
    actions = np.random.default_rng(0).uniform(
        (0, 0.5), (0.2, 1), (20, robot_count, 2)
    )  # in circles

    def run_steps() -> int:
        for action in actions:
            env.step([robot_action[:, None] for robot_action in action])
            scans = [robot.get_lidar_scan()["ranges"] for robot in env.robot_list]
        if np.shape(scans) != (robot_count, RAY_COUNT):
            raise RuntimeError(f"expected {RAY_COUNT} rays per robot, got shape {np.shape(scans)}")
        return robot_count * len(actions)

    return _measure_step_rate(run_steps)


def measure_best_ir_sim() -> float:
    return max(measure_ir_sim(1), measure_ir_sim(16))
