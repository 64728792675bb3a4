"""Encoders: the part of a network between a row of observations and its dense layers."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from wayout.algos.core.observation_fields import Field
from wayout.algos.core.preprocessing import ObservationCodec
from wayout.algos.nn.networks import Convolutions
from wayout.algos.nn.row_blocks import EncoderInput, RowSplitter
from wayout.algos.nn.user_encoder import UserEncoder

if TYPE_CHECKING:
    from wayout.algos.off_policy.settings import OffPolicySettings


class MultiInputEncoder(nn.Module):
    """Concatenates the vector features with those of separate convolutions on each image."""

    def __init__(self, settings: OffPolicySettings, codec: ObservationCodec) -> None:
        super().__init__()
        stacks = [_build_convolutions(settings, image) for image in codec.images]
        self.images = nn.ModuleList(stacks)
        self.size = codec.vector_size + sum(stack.size for stack in stacks)
        self._has_vector, self._splitter = codec.vector_size > 0, RowSplitter(codec)

    def forward(self, inputs: EncoderInput) -> Tensor:
        blocks = self._splitter.split(inputs)
        vectors, images = blocks[: self._has_vector], blocks[self._has_vector :]
        encoded = [stack.forward(image) for stack, image in zip(self.images, images, strict=True)]
        return torch.cat([*vectors, *encoded], 1)


def build_encoder(
    settings: OffPolicySettings, codec: ObservationCodec
) -> Convolutions | MultiInputEncoder | UserEncoder | None:
    """Returns a module from `EncoderInput` to `size` features; None if rows are the features."""
    if settings.encoder:
        return UserEncoder(settings.encoder, codec)
    if not codec.images:
        return None
    if len(codec.fields) == 1:
        return _build_convolutions(settings, codec.images[0])
    return MultiInputEncoder(settings, codec)


def _build_convolutions(settings: OffPolicySettings, image: Field) -> Convolutions:
    return Convolutions(image.image_shape, settings.conv, max_byte=int(image.divisor))
