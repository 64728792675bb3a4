"""Plays a policy alone, and inside the ROS 2 node's controller, on the same generated worlds.

The difference is the effect of the node's safety stops. It needs no ROS.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from wayout.envs.navigation.onboard import layout
from wayout.platform.config.loader import SPEC_FILE, load_stored_spec
from wayout.platform.inference.ros2.controller import DRIVING, Controller
from wayout.platform.inference.ros2.lidar import Scan
from wayout.platform.inference.ros2.localization import Odometry
from wayout.platform.inference.ros2.policy import OnnxPolicy
from wayout.platform.inference.ros2.poses import Pose
from wayout.platform.inference.ros2_export import PACKAGE_NAME, export_ros2

TASK_KEYS = {"robot", "lidar", "imperfections", "goal_tolerance"}


def send_observation(controller: Controller, observation: np.ndarray, now: float) -> None:
    """Sends the messages of a robot whose planner publishes the observation's path."""
    x, y, yaw, linear, angular = observation[: layout.GOAL_X].tolist()
    angle_min, increment, max_range = observation[layout.ANGLE_MIN : layout.PATH].tolist()
    pose, ranges = Pose(x, y, yaw), observation[layout.RANGES :]
    controller.add_odometry(Odometry(now, "odom", "base", pose, (linear, angular)), now)
    controller.add_scan(Scan(now, "base", ranges, angle_min, increment, 0.0, max_range), now)
    path = observation[layout.PATH : layout.RANGES].reshape(-1, 2)
    points = np.array([(0, 0), *path, observation[layout.GOAL_X : layout.HAS_PATH]])
    has_path = observation[layout.HAS_PATH] > 0
    controller.set_plan("odom", pose.transform_points(points if has_path else points[:0]))


def play_episode(envs: Any, policy: OnnxPolicy, seed: int, uses_node: bool) -> Counter:
    controller, period = Controller(policy, policy.default_parameters), policy.robot.period
    observations, counts, command = envs.reset(seed=[seed])[0], Counter[str](), (0.0, 0.0)
    policy.reset()
    while True:
        counts["steps"] += 1
        if uses_node:
            send_observation(controller, observations[0], now := counts["steps"] * period)
            command, status = controller.compute_command(now)
            counts["braking_steps"] += status.code != DRIVING
        else:
            command = policy.compute_command(observations[0], command, period)
        observations, _, terminated, truncated, info = envs.step(np.array([command]))
        if terminated[0] or truncated[0]:
            is_success, is_collision = info["is_success"][0], info["collided"][0]
            counts["successes" if is_success else "collisions" if is_collision else "timeouts"] = 1
            counts["success_steps"] = counts["steps"] if is_success else 0
            return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the directory of a navigation run")
    parser.add_argument("--episodes", type=int, default=100, help="episodes of each kind of world")
    parser.add_argument("--worlds", nargs="+", default=["clutter", "rooms", "crowd"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        export_ros2(str(options.run), directory)
        policy = OnnxPolicy(Path(directory, PACKAGE_NAME))
    task = load_stored_spec(options.run / SPEC_FILE).task
    print("| Worlds | Agent | Successes | Collisions | Timeouts | Mean time | Periods braking |")
    for kind in options.worlds:
        settings = task.model_dump(include=TASK_KEYS) | {"worlds": {kind: 1}}
        envs = gymnasium.make_vec(task.env_id, 1, **settings)
        for label, uses_node in (("policy", False), ("node", True)):
            seeds = range(options.episodes)
            total = sum((play_episode(envs, policy, seed, uses_node) for seed in seeds), Counter())
            seconds = total["success_steps"] / max(total["successes"], 1) * policy.robot.period
            print(
                f"| {kind} | {label} | {total['successes']} | {total['collisions']} | "
                f"{total['timeouts']} | {seconds:.1f} s | "
                f"{total['braking_steps'] / total['steps']:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
