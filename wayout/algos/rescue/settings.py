"""The settings of the rescue algorithm."""

from typing import Annotated, Literal

from gymnasium import Space
from pydantic import Field

from wayout.algos.core.observation_fields import check_convolutions
from wayout.algos.core.settings import ConvLayers
from wayout.algos.dqn.settings import DQNSettings
from wayout.algos.rescue.visibility_graph import VisibilityGraph
from wayout.common.config import PositiveFloat, PositiveInt, UnitInterval
from wayout.common.errors import InputError
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.fire_rescue.config import FireSettings

# The rows and columns of an image that show objects on the optical axis.
CROP = (slice(10, 100), slice(23, 77))
CROP_SHAPE = tuple(part.stop - part.start for part in CROP)
# Beyond this optical depth of smoke, a person is too faint to be ruled out.
MAX_OPTICAL_DEPTH = 2.0
STEPS_PER_REPORT = 4096


class RescueSettings(DQNSettings):
    """A search and rescue mission. DQN's settings apply to the search, whose step is one path."""

    config_name = "wayout.algos.rescue.algorithm:RescueConfig"
    is_general_purpose = False
    supports_missions = True
    policy_name = "wayout.algos.rescue.policy:RescuePolicy"

    name: Literal["rescue"] = "rescue"  # type: ignore[assignment]
    """Selects this algorithm."""
    gamma: UnitInterval = 1.0
    """The search's discount factor, per path."""
    detector_conv: Annotated[ConvLayers, Field(min_length=1)] = Field(
        default_factory=lambda: [(16, 6, 3), (32, 3, 2), (48, 3, 1)]
    )
    """The detector's convolutional layers, each as [channels, kernel size, stride]."""
    detector_hidden: Annotated[PositiveInt, Field(le=8192)] = 128
    """The width of the detector's dense hidden layer."""
    detector_lr: PositiveFloat = 2e-3
    """The detector's learning rate."""
    detector_batch: Annotated[PositiveInt, Field(le=4096)] = 64
    """The detector's batch size. Unit: images."""
    looks_per_step: Annotated[PositiveFloat, Field(le=64)] = 1.0
    """The training images rendered per step of the search. The detector trains on each once."""
    sight: Annotated[PositiveFloat, Field(le=8)] = 3.0
    """The range within which an image can rule out a person. The task's smoke may shorten it.
    Unit: m."""
    doubt: UnitInterval = 0.02
    """When the detection probability reaches this value, the robot inspects the cell from 1 m."""
    sure: UnitInterval = 0.98
    """When the detection probability from within 1 m reaches this value, the robot reports."""

    def check_actions(self, space: Space) -> None:
        """`check_task` gives the more specific error."""

    def check_observations(self, space: Space) -> None:
        if self.memory:
            raise InputError("memory does not apply: a mission keeps its own coverage map")
        if self.ignore_observations:
            raise InputError("ignore_observations does not apply: a mission reads every key")
        if self.encoder:
            raise InputError("encoder does not apply: the search reads its own coverage features")
        if self.conv or self.stacked_frames:
            raise InputError("the search sees no image; the detector's layers are detector_conv")
        check_convolutions(self.detector_conv, min(CROP_SHAPE), "detector_conv")

    def check_task(self, task_info: TaskInfo) -> None:
        if not (isinstance(task := task_info.settings, FireSettings) and task.mission):
            raise InputError("rescue needs the fire task, with task.mission: true")
        if task_info.wrappers:
            raise InputError(
                "rescue trains on its own rewards and labels, so task.wrappers do not apply: "
                + ", ".join(task_info.wrappers)
            )

    def build_task_model(self, task_info: TaskInfo) -> VisibilityGraph:
        plan = task_info.get_plan()
        extinction = task_info.get_settings(FireSettings).get_extinction()
        sight_meters = min(self.sight, MAX_OPTICAL_DEPTH / max(extinction, 1e-9))
        return VisibilityGraph(plan, max(int(sight_meters / plan.cell_size + 1e-9), 1))

    def get_steps_per_report(self) -> int:
        return STEPS_PER_REPORT

    def estimate_memory_bytes(self, task_info: TaskInfo) -> int:
        cell_count = task_info.get_plan().free_cell_count
        return 4 * self.replay_size * cell_count + 2 * cell_count**2
