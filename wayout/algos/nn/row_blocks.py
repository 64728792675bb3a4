"""Splits the rows of `ObservationCodec.encode` into the blocks of `ObservationCodec.preprocess`."""

import torch
from torch import Tensor

from wayout.algos.core.preprocessing import FLOAT_BYTES, ObservationCodec

# A batch of rows or, in an ONNX graph, a list of several blocks.
type EncoderInput = Tensor | list[Tensor]


class RowSplitter:
    def __init__(self, codec: ObservationCodec) -> None:
        self._float_bytes = FLOAT_BYTES * codec.float_count
        self._float_sizes = [codec.vector_size] if codec.vector_size else []
        self._byte_sizes: list[int] = []
        for image in codec.images:
            sizes = self._byte_sizes if image.is_byte_image else self._float_sizes
            sizes.append(image.element_count)

    def split(self, inputs: EncoderInput) -> list[Tensor]:
        """Returns only views, which a `TracedFunction` keeps current without replaying them."""
        if not isinstance(inputs, Tensor):
            return inputs
        if not self._byte_sizes:
            return list(inputs.split(self._float_sizes, 1))
        end = self._float_bytes + sum(self._byte_sizes)
        byte_blocks = list(inputs[:, self._float_bytes : end].split(self._byte_sizes, 1))
        if not self._float_sizes:
            return byte_blocks
        floats = inputs[:, : self._float_bytes].view(torch.float32)
        return [*floats.split(self._float_sizes, 1), *byte_blocks]
