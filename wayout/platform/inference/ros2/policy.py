"""The exported policy: its preprocessing, its network and its settings."""

from __future__ import annotations

import copy
import json
import math
from pathlib import Path

import numpy as np
import onnxruntime

from wayout.envs.navigation.onboard import layout
from wayout.envs.navigation.onboard.features import FeatureExtractor

from .parameters import Parameters
from .safety import Velocity

NETWORK_FILE, SETTINGS_FILE = "policy.onnx", "policy.json"
ENV_INDICES = np.zeros(1, np.int64)


class OnnxPolicy:
    def __init__(self, directory: Path = Path(__file__).parent) -> None:
        settings = json.loads((directory / SETTINGS_FILE).read_text(encoding="utf-8"))
        self.robot = layout.Robot(**settings["robot"])
        self.field_of_view = math.radians(settings["lidar"]["field_of_view"])
        self.max_range = float(settings["lidar"]["max_range"])
        self.default_parameters = Parameters(**settings["parameters"])
        self._extractor = FeatureExtractor(
            self.robot, self.field_of_view, settings["command_smoothing"]
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # idle threads would spin on the robot's other cores
        self._session = onnxruntime.InferenceSession(
            str(directory / NETWORK_FILE), options, providers=["CPUExecutionProvider"]
        )
        self._input_name = self._session.get_inputs()[0].name
        # Where Numba is installed, the first call compiles. That must not happen while driving.
        self.compute_command(np.ones(layout.RANGES + 2, np.float32), (0.0, 0.0), self.robot.period)
        self.reset()

    def reset(self) -> None:
        self._extractor.reset(ENV_INDICES)

    def compute_command(
        self, observation: np.ndarray, last_command: Velocity, scan_interval: float
    ) -> Velocity:
        """Returns a command that is within the acceleration limits of `last_command`.

        `scan_interval` is the time since the previous call's scan, and 0 for the same scan.
        """
        # The tracker must not keep a repeated scan, which would show everybody standing still.
        extractor = self._extractor if scan_interval else copy.deepcopy(self._extractor)
        extractor.set_last_commands(np.array([last_command]), ENV_INDICES)
        features = extractor.compute_features(observation[None], ENV_INDICES, scan_interval)
        (velocities,) = self._session.run(None, {self._input_name: features})
        linear, angular = extractor.compute_commands(velocities, ENV_INDICES)[0].tolist()
        return linear, angular
