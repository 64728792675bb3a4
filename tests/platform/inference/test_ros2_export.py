"""The tutorial docs/robot.md, and the ROS 2 package that it exports."""

import ast
import json
import math
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from ros2_robot import SimulatedRobot
from support import PROJECT_ROOT
from typer.testing import CliRunner

import wayout
from wayout.algos.core.agent import FIRST_ENV_INDEX
from wayout.common.files import read_yaml
from wayout.envs.navigation import onboard
from wayout.envs.navigation.onboard.observation import build_observation, write_path
from wayout.platform.cli.commands import app
from wayout.platform.inference import ros2_export
from wayout.platform.inference.onnx_export import export
from wayout.platform.inference.ros2.policy import OnnxPolicy
from wayout.platform.inference.ros2_export import export_ros2

TUTORIAL = PROJECT_ROOT / "docs/robot.md"
# The test checks that the commands run, so it shortens the training and the episodes.
SHORT_EPISODES = ["task.max_steps=5", "evaluation.final_episodes=2"]
SHORT_TRAINING = [
    *("stop.steps=256", "resources.runners=0", "task.world_count=4", "evaluation.episodes=2"),
    *("algorithm.envs_per_runner=16", "algorithm.learning_starts=64", "algorithm.replay_size=1000"),
    *("algorithm.batch_size=16", *SHORT_EPISODES),
]
ROS_MODULES = {"rclpy", "rcl_interfaces", "geometry_msgs", "nav_msgs", "sensor_msgs", "std_msgs"}


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory, shared_store):
    directory = tmp_path_factory.mktemp("tutorial")
    shutil.copytree(PROJECT_ROOT / "examples", directory / "examples")
    with chdir(directory), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_store)
        monkeypatch.setenv("HOME", str(directory))
        for line in re.findall(r"^wayout (.+)$", TUTORIAL.read_text(), re.M):
            arguments = shlex.split(re.sub(r"--episodes \d+", "", line))
            arguments += {"train": SHORT_TRAINING, "compare": SHORT_EPISODES}.get(arguments[0], [])
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
    return directory


@pytest.fixture
def run(tutorial_directory):
    return str(tutorial_directory / "runs/office-robot")


@pytest.fixture
def package(tutorial_directory):
    return tutorial_directory / "ros2_ws/src/wayout_navigator"


def observe_walking_person(seconds):
    robot = SimulatedRobot()
    robot.people = [(2.0, seconds - 2.0)]
    scan = robot.read_scan()
    angles = scan["angle_min"], scan["angle_increment"]
    observation = build_observation(scan["ranges"], *angles, 8.0, (0, 0, 0), (0, 0))
    write_path(observation, 0.0, 0.0, 0.0, np.zeros((0, 2)), 5.0, 1.0)
    return observation


def test_package_describes_tutorial_robot(package):
    manifest = ElementTree.parse(package / "package.xml")
    assert manifest.findtext("export/build_type") == "ament_python"
    assert (package / "resource" / manifest.findtext("name")).is_file()
    policy = OnnxPolicy(package / "wayout_navigator")
    assert (policy.robot.radius, policy.robot.max_speed, policy.max_range) == (0.2, 0.5, 8)
    parameters = read_yaml(package / "config/navigator.yaml")["/**"]["ros__parameters"]
    assert parameters == asdict(policy.default_parameters)
    assert parameters["goal_tolerance"] == 0.3
    assert [name for name in parameters if f"`{name}`" not in TUTORIAL.read_text()] == []


def test_preprocessing_is_copied_unchanged(package):
    directories = Path(onboard.__file__).parent, package / "wayout_navigator/onboard"
    original, copy = ({p.name: p.read_bytes() for p in path.glob("*.py")} for path in directories)
    assert copy == original


def test_sources_have_python_3_10_syntax_and_only_declared_imports(package):
    modules = set()
    for path in (package / "wayout_navigator").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 10))):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    assert modules - sys.stdlib_module_names == {"numpy", "onnxruntime", "numba", *ROS_MODULES}
    dependencies = ElementTree.parse(package / "package.xml").findall("exec_depend")
    assert {element.text for element in dependencies} >= ROS_MODULES


def test_package_without_wayout_or_numba_commands_what_policy_does(run, package):
    observations = np.array([observe_walking_person(step / 10) for step in range(15)])
    np.save("observations.npy", observations)
    script = """
import sys
sys.modules.update(wayout=None, numba=None, torch=None)
import numpy, wayout_navigator.controller
policy, commands = wayout_navigator.policy.OnnxPolicy(), [(0.0, 0.0)]
for observation in numpy.load("observations.npy"):
    commands.append(policy.compute_command(observation, commands[-1], 0.1))
print([list(command) for command in commands[1:]])
"""
    command = [sys.executable, "-B", "-c", script]
    commands = json.loads(subprocess.check_output(command, env={"PYTHONPATH": str(package)}))
    policy = wayout.load_policy(run)
    policy.reset()
    expected_commands = [policy.act_batch(row[None], FIRST_ENV_INDEX)[0] for row in observations]
    np.testing.assert_allclose(commands, expected_commands, atol=1e-4)
    assert np.ptp(commands, axis=0).min() > 1e-3


def compute_final_features(package, scan_rate, reported_interval=None):
    """Returns the network's input after 2 s, with a control rate of at least 10 Hz."""
    policy, inputs = OnnxPolicy(package / "wayout_navigator"), []
    run_network = policy._session.run
    policy._session.run = lambda names, feed: inputs.append(feed) or run_network(names, feed)
    for index in range(2 * scan_rate + 1):
        observation = observe_walking_person(index / scan_rate)
        policy.compute_command(observation, (0.0, 0.0), reported_interval or 1 / scan_rate)
        for _ in range(math.ceil(10 / scan_rate) - 1):
            policy.compute_command(observation, (0.0, 0.0), 0.0)
    return inputs[-1]["observation"]


def test_features_of_walking_person_do_not_depend_on_scan_rate(package):
    expected = compute_final_features(package, 10)
    for scan_rate in (5, 15):
        np.testing.assert_allclose(compute_final_features(package, scan_rate), expected, atol=0.1)
    assert np.abs(compute_final_features(package, 5, reported_interval=0.1) - expected).max() > 0.2


@pytest.mark.parametrize(
    ("directory", "message"),
    [(".", "is not empty"), ("notes", "not a directory"), ("notes/a", "not a directory")],
)
def test_existing_files_are_kept(run, directory, message):
    Path("notes").write_text("mine")
    with pytest.raises(wayout.InputError, match=message):
        export_ros2(run, directory)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("notes", "mine")]


def test_failed_write_removes_only_what_it_created():
    Path("b").write_text("mine")
    with pytest.raises(FileExistsError):
        ros2_export._write_new_files(Path(), {"new/a": b"", "b": b""})
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("b", "mine")]


def test_wrong_format_for_policy_names_the_right_one(run):
    with pytest.raises(wayout.InputError, match="use --onnx"):
        export_ros2(str(PROJECT_ROOT / "tests/fixtures/version-1/any-building"), "package")
    with pytest.raises(wayout.InputError, match="--ros2 DIR"):
        export(run, "policy.onnx")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("options", [[], ["--onnx", "policy.onnx", "--ros2", "package"]])
def test_export_needs_exactly_one_format(options):
    result = CliRunner().invoke(app, ["export", "run", *options])
    assert (result.exit_code, "exactly one of" in result.output) == (2, True)
