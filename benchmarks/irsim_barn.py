"""Plays a navigator on BARN's worlds in ir-sim, a simulator that is not part of Wayout.

The lidar, the kinematics, the limits and the collision check are ir-sim's. It gets the outline of
each map's occupied cells. The navigator gets no map.
"""

import argparse
import math
import tempfile
from collections import Counter, deque
from pathlib import Path
from typing import Any

import irsim
import numpy as np
import shapely

import wayout
from wayout.common.files import dump_yaml
from wayout.envs.maps.floor_plan import EXIT, FloorPlan
from wayout.envs.navigation.config import (
    SCENARIO_GOAL_TOLERANCE,
    SCENARIO_TIME_LIMIT,
    ImperfectionSettings,
    LidarSettings,
    RobotSettings,
)
from wayout.envs.navigation.readers import Scenario, read_scenarios
from wayout.platform.evaluation.confidence_intervals import compute_rate_interval

ROBOT, LIDAR, IMPERFECTIONS = RobotSettings(), LidarSettings(), ImperfectionSettings()
PERIOD = 1 / ROBOT.control_rate


def trace_outlines(plan: FloorPlan) -> list[np.ndarray]:
    """Returns the rings [n, 2] around the occupied cells, and the border, in the map's frame."""
    edges = np.diff(np.pad(plan.cells > EXIT, ((0, 0), (1, 1))).astype(int))
    (rows, starts), (_, ends) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    occupied = shapely.union_all(shapely.box(starts, rows, ends, rows + 1)).simplify(0)
    polygons = [*shapely.get_parts(occupied), shapely.box(0, 0, plan.width, plan.height)]
    return [plan.from_grid(shapely.get_coordinates(ring)) for ring in shapely.get_rings(polygons)]


def make_world(scenario: Scenario) -> Any:
    lidar = {
        "name": "lidar2d",
        "range_max": LIDAR.max_range,
        "angle_range": math.radians(LIDAR.field_of_view),
        "number": LIDAR.rays,
        "noise": True,
        "std": IMPERFECTIONS.range_noise,
    }
    robot = {
        "kinematics": {"name": "diff"},
        "shape": {"name": "rectangle", "length": ROBOT.length, "width": ROBOT.width},
        "state": list(scenario.start),
        "goal": [*scenario.goal, 0.0],
        "goal_threshold": SCENARIO_GOAL_TOLERANCE,
        "vel_min": [ROBOT.min_speed, -ROBOT.max_turn_rate],
        "vel_max": [ROBOT.max_speed, ROBOT.max_turn_rate],
        "acce": [ROBOT.max_acceleration, ROBOT.max_angular_acceleration],
        "sensors": [lidar],
    }
    obstacles = [
        {"shape": {"name": "linestring", "vertices": ring.tolist()}, "state": [0, 0, 0]}
        for ring in trace_outlines(scenario.plan)
    ]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "world.yaml")
        world = {"world": {"step_time": PERIOD}, "robot": [robot], "obstacle": obstacles}
        path.write_text(dump_yaml(world))
        return irsim.make(str(path), headless=True, log_level="CRITICAL")


def play_episode(env: Any, navigator: Any, scenario: Scenario, seed: int) -> tuple[str, float]:
    """Returns the outcome and its time. Dropout, delay and gains are those of Wayout's task."""
    rng = np.random.default_rng(seed)
    gains = 1 + rng.uniform(-1, 1, 2) * IMPERFECTIONS.gain_error
    commands = deque([np.zeros(2)] * int(rng.integers(IMPERFECTIONS.max_delay + 1)))
    env.set_random_seed(seed)
    env.reset()
    navigator.reset(goal=scenario.goal)
    for step in range(round(SCENARIO_TIME_LIMIT / PERIOD)):
        robot = env.robot
        scan = robot.get_lidar_scan()
        ranges = np.where(scan["ranges"] < scan["range_max"], scan["ranges"], math.inf)
        ranges[rng.random(len(ranges)) < IMPERFECTIONS.dropout] = math.nan
        command = navigator.compute_velocity(
            ranges,
            angle_min=scan["angle_min"],
            angle_increment=scan["angle_increment"],
            pose=robot.state[:3, 0].tolist(),
            velocity=robot.velocity[:, 0].tolist(),
        )
        commands.append(gains * command)
        env.step(commands.popleft()[:, None])
        if robot.collision or robot.arrive:
            return "collision" if robot.collision else "success", (step + 1) * PERIOD
    return "timeout", SCENARIO_TIME_LIMIT


def compute_barn_score(seconds: float, reference_length: float) -> float:
    optimal_seconds = reference_length / 2.0
    return optimal_seconds / min(max(seconds, 2 * optimal_seconds), 8 * optimal_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", help="a run of the preset navigation, or a baseline's name")
    parser.add_argument("scenarios", type=Path, help="BARN's scenarios.csv")
    parser.add_argument("--episodes", type=int, default=10, help="episodes in each world")
    parser.add_argument("--worlds", type=int, nargs="+", help="row indices from 0; by default all")
    options = parser.parse_args()
    if options.episodes < 1:
        parser.error("--episodes must be at least 1")
    scenarios, navigator = read_scenarios(options.scenarios), wayout.load_navigator(options.agent)
    if not set(options.worlds or ()) <= set(range(len(scenarios))):
        parser.error(f"--worlds must be from 0 to {len(scenarios) - 1}")
    outcomes, scores = [], []
    for index in options.worlds or range(len(scenarios)):
        scenario = scenarios[index]
        env = make_world(scenario)
        for episode in range(options.episodes):
            seed = episode * len(scenarios) + index
            outcome, seconds = play_episode(env, navigator, scenario, seed)
            outcomes.append(outcome)
            is_success = outcome == "success"
            scores.append(is_success * compute_barn_score(seconds, scenario.reference_length))
        print(f"world {index}: {dict(Counter(outcomes[-options.episodes :]))}", flush=True)
    rate = compute_rate_interval(np.array([outcomes]) == "success")
    print(
        f"ir-sim {irsim.__version__}, {len(outcomes)} episodes: success {rate.mean:.1%} "
        f"(95% interval {rate.low:.1%} to {rate.high:.1%}), {outcomes.count('collision')} "
        f"collisions, {outcomes.count('timeout')} timeouts, BARN score {np.mean(scores):.4f}"
    )


if __name__ == "__main__":
    main()
