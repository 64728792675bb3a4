"""The settings that DQN and DDPG share. No torch is imported here."""

import math
import pkgutil
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from gymnasium import Space
from pydantic import Field, model_validator

from wayout.algos.core.observation_fields import ChannelOrder
from wayout.algos.core.preprocessing import ObservationCodec
from wayout.algos.core.settings import BaseAlgorithmSettings, ConvLayers, ObservationKeys
from wayout.algos.wrappers.settings import WRAPPERS
from wayout.common.config import NonNegativeFloat, PositiveFloat, PositiveInt, UnitInterval
from wayout.common.errors import InputError, prefix_errors
from wayout.common.imports import ImportPath, get_module_name

if TYPE_CHECKING:
    from wayout.algos.wrappers.base import ObservationActionWrapper
    from wayout.envs.core.task_info import TaskInfo

UPDATES_PER_REPORT = 400
ENCODER_UPDATE_COST = 4  # relative to an update of dense layers alone


class OffPolicySettings(BaseAlgorithmSettings):
    policy_name = "wayout.algos.off_policy.policy:GreedyPolicy"
    is_general_purpose = True
    mutable_keys = frozenset(
        {"lr", "grad_clip", "gamma", "n_step", "batch_size", "steps_per_update"}
        | {"priority_alpha", "priority_beta"}
    )

    networks_name: ClassVar[str]
    """The function that builds the networks, as `module:function`."""

    memory: str | None = None
    """The wrapper between the task and the networks."""
    ignore_observations: ObservationKeys = Field(default_factory=list)
    """Keys of a Dict or indices of a Tuple observation that the networks do not read, with dots
    between nested keys. `policy.act` accepts and skips them."""
    conv: ConvLayers = Field(default_factory=list)
    """Convolutions applied to each image of the observation, before `hidden`. Each layer is
    `[channels, kernel, stride]`. Replay stores uint8 images as bytes."""
    encoder: ImportPath | None = None
    """A torch module, as `module:Name`, applied before `hidden` in place of `conv`. It is built as
    `Name(observation_space)`, and maps a batch of observations to a batch of features."""
    image_channels: ChannelOrder = "auto"
    """The position of an image's channel axis; `auto` infers it from the shape."""
    stacked_frames: bool = False
    """Declares that the image's channels are the last frames, oldest first, so that replay stores
    each frame once."""
    layer_norm: bool = False
    """Applies layer normalization before each hidden ReLU."""
    log_observations: NonNegativeFloat = 0.0
    """If k > 0, the networks read 2 log(1 + k x) / log(1 + k) - 1 for each vector feature x, which
    spreads out small values."""

    lr: PositiveFloat = 1e-3
    """Adam's learning rate for the Q-network or the critics."""
    grad_clip: PositiveFloat | None = None
    """The maximum L2 norm of a gradient; null disables clipping."""
    n_step: Annotated[PositiveInt, Field(le=1000)] = 1
    """The number of rewards summed in a TD target before bootstrapping. Unit: steps."""
    batch_size: Annotated[PositiveInt, Field(le=1_000_000)] = 64
    """The number of transitions in each gradient update."""
    steps_per_update: PositiveFloat = 1.0
    """The env steps sampled per gradient update. Unit: steps."""

    prioritised: bool = False
    """Samples transitions by their TD error (prioritized replay, Schaul et al., 2016)."""
    priority_alpha: UnitInterval = 0.6
    """The exponent of the priorities; 0 samples uniformly."""
    priority_beta: UnitInterval = 0.4
    """The exponent of the importance weights; 1 fully corrects the sampling bias."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.replay_size < self.batch_size:
            raise ValueError("replay_size must be at least batch_size")
        if self.encoder and self.conv:
            raise ValueError("encoder replaces conv; set algorithm.conv=[]")
        return self

    def get_user_modules(self) -> set[str]:
        return {get_module_name(self.encoder)} if self.encoder else set()

    def get_wrapper_class(self) -> type[ObservationActionWrapper]:
        return pkgutil.resolve_name(WRAPPERS[self.memory])

    def make_wrapper(self, space: Space, task_model: object) -> ObservationActionWrapper | None:
        if not self.memory:
            return None
        return self.get_wrapper_class()(self, space, task_model)  # type: ignore[call-arg]

    def build_task_model(self, task_info: TaskInfo) -> object:
        return self.get_wrapper_class().build_task_model(task_info)

    def check_task(self, task_info: TaskInfo) -> None:
        if self.memory:
            task_info.check_observation_layout(f"memory: {self.memory}")
            self.get_wrapper_class().check_task(task_info)
        if self.encoder:
            from wayout.algos.nn.user_encoder import check_encoder

            space = task_info.observation_space
            wrapper = self.make_wrapper(space, self.build_task_model(task_info))
            codec = ObservationCodec(wrapper.space if wrapper else space, self)
            with prefix_errors("encoder"):
                check_encoder(self.encoder, codec, self.batch_size)

    def check_observations(self, space: Space) -> None:
        codec = ObservationCodec(space, self)
        if self.stacked_frames and not codec.images:
            raise InputError("stacked_frames needs conv, or an encoder on a uint8 image")
        if self.stacked_frames and len(codec.fields) > 1:
            raise InputError("stacked_frames needs an observation that is one image")

    def get_steps_per_report(self) -> int:
        steps = math.ceil(UPDATES_PER_REPORT * self.steps_per_update)
        return steps // (ENCODER_UPDATE_COST if self.conv or self.encoder else 1) or 1

    def get_frame_count(self, codec: ObservationCodec) -> int:
        """Returns the number of frames in an observation, of which replay stores the newest."""
        if not self.stacked_frames:
            return 1
        (image,) = codec.images
        return image.shape[0] if len(image.shape) == 4 else image.image_shape[0]

    def estimate_memory_bytes(self, task_info: TaskInfo) -> int:
        codec = ObservationCodec(task_info.observation_space, self)
        frame_bytes = codec.make_zero_row().nbytes // self.get_frame_count(codec)
        return self.replay_size * (frame_bytes + (32 if codec.images else 24))
