"""`wayout export --ros2`: a navigation policy as an ament_python package."""

import json
import os
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from string import Template
from typing import Any

import wayout
from wayout.common.errors import InputError, prefix_errors
from wayout.envs.navigation import onboard
from wayout.platform.config.loader import SPEC_FILE, load_stored_spec
from wayout.platform.config.uris import is_uri
from wayout.platform.evaluation.agent_loader import open_policy_file
from wayout.platform.inference.onnx_export import check_onnx_installed, serialize_graph
from wayout.platform.inference.ros2.parameters import Parameters
from wayout.platform.storage.policies import read_policy

PACKAGE_NAME = "wayout_navigator"
NODE_DIRECTORY = Path(__file__).with_name("ros2")
TEMPLATE_DIRECTORY = NODE_DIRECTORY / "package"
PARAMETER_FILE = "config/navigator.yaml"
# colcon finds a package by package.xml, so that file is written last.
COPIED_FILES = ("README.md", "launch/navigator.launch.py", "setup.cfg", "setup.py", "package.xml")
MIN_TIMEOUT_PERIODS = 2.5


def export_ros2(run: str, output_directory: str) -> dict[str, Any]:
    """Writes the policy of `run` as a package in `output_directory`, which must be new or empty."""
    directory = Path(output_directory).expanduser()
    _check_output_directory(output_directory, directory)
    check_onnx_installed()
    with open_policy_file(run) as policy_path:
        task = load_stored_spec(policy_path.with_name(SPEC_FILE)).task
        policy = read_policy(policy_path)
        from wayout.algos.core.onnx_graphs import OnboardPolicy  # it imports torch

        with prefix_errors(run):
            export = policy.get_onboard_export(task) if isinstance(policy, OnboardPolicy) else None
            if export is None:
                raise InputError(
                    "--ros2 needs a policy with algorithm.memory: navigation, such as that of "
                    "`wayout train navigation`; for other policies, use --onnx"
                )
            network = serialize_graph(export.graph, {"task": task.name} | export.graph.metadata)
    files = _build_files(network, export.settings)
    try:
        _write_new_files(directory, files)
    except OSError as error:
        raise InputError(f"--ros2 {directory}: cannot be written: {error.strerror}") from None
    return {
        "ros2": str(directory),
        "package": PACKAGE_NAME,
        "parameter_file": str(directory / PARAMETER_FILE),
        "launch_command": f"ros2 launch {PACKAGE_NAME} navigator.launch.py",
    }


def _check_output_directory(argument: str, directory: Path) -> None:
    if not argument or is_uri(argument):
        raise InputError(f"--ros2 needs a local directory, got '{argument}'")
    try:
        existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
        if not existing.is_dir():
            raise InputError(f"--ros2 {directory}: {existing} is not a directory")
        if existing == directory and os.listdir(directory):
            raise InputError(f"--ros2 {directory}: is not empty; name a new directory")
    except OSError as error:
        raise InputError(f"--ros2 {directory}: {error.strerror}") from None


def _build_files(network: bytes, settings: dict[str, Any]) -> dict[str, bytes]:
    """Returns the content of each file by its path in the package."""
    settings, period = dict(settings), settings["robot"]["period"]
    parameters = Parameters(
        goal_tolerance=float(settings.pop("goal_tolerance")),
        scan_timeout=max(Parameters.scan_timeout, MIN_TIMEOUT_PERIODS * period),
        odom_timeout=max(Parameters.odom_timeout, MIN_TIMEOUT_PERIODS * period),
        command_delay=round(float(settings.pop("command_delay")), 3),
    )
    settings |= {"parameters": asdict(parameters), "wayout_version": wayout.__version__}
    parameter_template = Template((TEMPLATE_DIRECTORY / PARAMETER_FILE).read_text("utf-8"))
    files = {
        f"resource/{PACKAGE_NAME}": b"",
        PARAMETER_FILE: parameter_template.substitute(asdict(parameters)).encode(),
        f"{PACKAGE_NAME}/policy.onnx": network,
        f"{PACKAGE_NAME}/policy.json": f"{json.dumps(settings, indent=2)}\n".encode(),
    }
    for path in Path(onboard.__file__).parent.glob("*.py"):
        files[f"{PACKAGE_NAME}/onboard/{path.name}"] = path.read_bytes()
    absolute_import = f"from {onboard.__name__}".encode()
    for path in NODE_DIRECTORY.glob("*.py"):
        source = path.read_bytes().replace(absolute_import, b"from .onboard")
        files[f"{PACKAGE_NAME}/{path.name}"] = source
    return files | {name: (TEMPLATE_DIRECTORY / name).read_bytes() for name in COPIED_FILES}


def _write_new_files(directory: Path, files: dict[str, bytes]) -> None:
    """Replaces no file. After an error or an interrupt, it removes what it has created."""
    with ExitStack() as rollback:
        for name, content in files.items():
            path = directory / name
            for parent in reversed(path.parents):
                if not parent.is_dir():
                    parent.mkdir()
                    rollback.callback(parent.rmdir)
            with path.open("xb") as file:
                rollback.callback(path.unlink)
                file.write(content)
        rollback.pop_all()
