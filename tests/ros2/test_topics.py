"""The exported package is installed, and drives a simulated robot through real ROS 2 topics."""

import json
import math
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ros2_robot import ROOM, make_walls
from support import PROJECT_ROOT, run_wayout_json, start_background_process

pytestmark = pytest.mark.ros

ROS_PYTHON = PROJECT_ROOT / ".venv/ros/bin/python"
SHORT_TRAINING = [
    *("stop.steps=300000", "algorithm.lr_decay_steps=300000", "task.world_count=200"),
    *("evaluation.episodes=50", "evaluation.final_episodes=20", "resources.runners=0"),
]
# A wall with a door lies between the start and the goal.
WALLS = [*ROOM, *make_walls((2, -3), (2, 0.6)), *make_walls((2, 1.8), (2, 3))]
PLAN = [(0, 0), (1.2, 1.2), (2.8, 1.2), (4, 0)]
SCENARIO = {
    "walls": np.array(WALLS).tolist(),
    "pose": (0, 0, -1),
    "mount": (0.05, 0, math.pi / 2),
    "is_upside_down": True,
    "is_stamped": False,
    "is_latched": True,
}
LIDAR_PARAMETERS = {
    "lidar_frame": "laser",
    "lidar_x": 0.05,
    "lidar_y": 0,
    "lidar_yaw": math.pi / 2,
    "lidar_upside_down": True,
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The install prefix of the exported package."""
    assert os.environ.get("OWN_NETWORK"), "DDS multicasts: run this test with `make test-ros`"
    directory = tmp_path_factory.mktemp("ros")
    if run := os.environ.get("ROS_TEST_RUN"):
        run = PROJECT_ROOT / run
    else:
        spec, run = PROJECT_ROOT / "examples/office/navigation.yaml", directory / "run"
        run_wayout_json("train", spec, *SHORT_TRAINING, "--out", run, cwd=directory)
    run_wayout_json("export", run, "--ros2", directory / "package")
    # colcon installs an ament_python package with this command.
    install = ["setup.py", "install", "--home", directory / "install", "--record", "install.log"]
    install += ["--single-version-externally-managed"]
    subprocess.run([ROS_PYTHON, *install], cwd=directory / "package", check=True)
    shutil.rmtree(directory / "package")
    return directory / "install"


def build_command(prefix, **parameters):
    command = ["env", f"PYTHONPATH={prefix}/lib/python", f"ROS_HOME={Path.cwd()}"]
    command += [prefix / "lib/wayout_navigator/navigator", "--ros-args", "--params-file"]
    command += [prefix / "share/wayout_navigator/config/navigator.yaml"]
    return command + [
        argument for name, value in parameters.items() for argument in ("-p", f"{name}:={value}")
    ]


def run_scenario(prefix, **options):
    scenario = SCENARIO | options
    command = build_command(prefix, stamped_cmd_vel=scenario["is_stamped"], **LIDAR_PARAMETERS)
    with start_background_process(*command) as navigator:
        argument = json.dumps(scenario | {"navigator_pid": navigator.pid})
        command = [ROS_PYTHON, Path(__file__).with_name("simulator_node.py"), argument]
        output = subprocess.check_output(command, env=os.environ | {"ROS_HOME": str(Path.cwd())})
        report = json.loads(output.splitlines()[-1])
        assert "driving" in report["statuses"]
        if options.get("event") != "interrupt":
            navigator.terminate()
        assert navigator.wait(10) == 0
        assert report["commands"][-1] == [0, 0]
        assert report["min_clearance"] > 0
        return report | {"log": navigator.read_output()}


def test_robot_follows_plan_to_goal_within_its_limits(prefix):
    report = run_scenario(prefix, plan=PLAN)
    assert report["statuses"][-1] == "goal_reached"
    settings = json.loads((prefix / "lib/python/wayout_navigator/policy.json").read_text())
    robot, commands = settings["robot"], np.array(report["commands"])
    assert math.dist(report["pose"][:2], PLAN[-1]) <= settings["parameters"]["goal_tolerance"]
    assert (commands >= (robot["min_speed"], -robot["max_turn_rate"])).all()
    assert (commands <= (robot["max_speed"], robot["max_turn_rate"])).all()
    accelerations = np.abs(np.diff(commands, axis=0)).max(0) / robot["period"] - 1e-6
    assert (accelerations <= (robot["max_acceleration"], robot["max_angular_acceleration"])).all()


def test_stale_scan_stops_robot(prefix):
    report = run_scenario(
        prefix, goal=(0.5, -2.5), event="stop_scans", is_stamped=True, is_latched=False
    )
    assert report["statuses"][-1] == "stale_scan"
    assert "older than scan_timeout" in report["log"]
    assert math.hypot(*report["pose"][:2]) < 1
    assert "base_link" in report["frames"]


def test_interrupt_stops_robot(prefix):
    report = run_scenario(prefix, plan=PLAN, event="interrupt")
    assert report["statuses"][-1] == "shutdown"
    assert report["commands"][-2] != [0, 0]


def test_invalid_parameter_is_refused(prefix):
    command = build_command(prefix, scan_timeout=0)
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert process.returncode == 2
    assert "scan_timeout must be positive" in process.stderr
