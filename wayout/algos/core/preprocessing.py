"""Encodes an env's observations for the networks, and decodes their outputs into actions.

The conversions are written against `ArrayBackend`. Sampling runs them in NumPy, and the ONNX export
traces the same code in torch.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space, spaces

from wayout.algos.core.action_spaces import get_choice_counts
from wayout.algos.core.observation_fields import (
    PREPROCESSING_VERSION,
    Field,
    PreprocessingSettings,
    build_fields,
)
from wayout.algos.core.space_trees import format_observation_name
from wayout.common.errors import InputError

if TYPE_CHECKING:
    from wayout.algos.core.settings import AlgorithmSettings

type Array = Any  # a NumPy array or a torch tensor, as the backend determines
FLOAT_BYTES = 4


class ArrayBackend:
    """The operations that differ between NumPy, implemented here, and torch."""

    xp: Any = np
    """The array namespace, for the functions that both libraries spell alike."""

    def cast(self, values: Array, dtype: Any, copy: bool = True) -> Array:
        return values.astype(dtype, copy=copy)

    def convert_constant(self, values: np.ndarray) -> Array:
        return values

    def permute_axes(self, values: Array, axes: Sequence[int]) -> Array:
        return np.array(values.transpose(axes), order="C")

    def copy_sign(self, magnitudes: Array, signs: Array) -> Array:
        return np.copysign(magnitudes, signs)

    def get_replacements(self, field: Field, values: Array) -> np.ndarray | None:
        """Returns `field.replacements`, or None if the flat `values` are known to be finite.

        In Python, NaN is an error: it usually means that a simulator has diverged.
        """
        if math.isfinite(np.vdot(values, values)):  # several times as fast as np.isfinite
            return None
        for _, flat_index in np.argwhere(np.isnan(values)):
            index = list(map(int, np.unravel_index(flat_index, field.shape)))
            raise InputError(
                f"{format_observation_name(field.path)}{index or ''} is NaN; an observation may "
                "hold -inf and +inf, but not NaN"
            )
        return field.replacements


NUMPY = ArrayBackend()


class ObservationCodec:
    """Encodes each observation of a batch as one row.

    A Discrete observation is an int64 index. Any other is a list of blocks: the float32 features
    of all leaves that are not inputs to convolutions, and each image, channel by channel. A row is
    the concatenation of the blocks: as bytes if any image is uint8, and otherwise as float32.
    """

    def __init__(
        self, space: Space, settings: AlgorithmSettings | None, version: int = PREPROCESSING_VERSION
    ) -> None:
        self.space, self.version = space, version
        preprocessing = settings.get_preprocessing() if settings else PreprocessingSettings()
        self.log_scale = preprocessing.log_observations
        self.fields = build_fields(space, preprocessing, version)
        self.is_index = isinstance(space, spaces.Discrete)
        self.size = sum(field.feature_count for field in self.fields)
        self.vector_size = sum(f.feature_count for f in self.fields if not f.image_axes)
        # Float blocks come first, which aligns them within a row of bytes.
        self.images = sorted(
            (field for field in self.fields if field.image_axes), key=lambda f: f.is_byte_image
        )
        self.byte_count = sum(image.element_count for image in self.images if image.is_byte_image)
        self.float_count = self.size - self.byte_count
        self._padding = -self.byte_count % FLOAT_BYTES if self.float_count else 0

    def make_zero_row(self) -> np.ndarray:
        if self.is_index:
            return np.zeros(1, np.int64)
        if not self.byte_count:
            return np.zeros(self.size, np.float32)
        return np.zeros(FLOAT_BYTES * self.float_count + self.byte_count + self._padding, np.uint8)

    def encode(self, observations: Any) -> np.ndarray:
        """Returns new rows, which share no memory with `observations`."""
        leaves = []
        for field in self.fields:
            leaf = observations
            for key in field.path:
                leaf = leaf[key]
            leaves.append(leaf)
        return self.encode_leaves(leaves)

    def encode_leaves(self, leaves: Sequence[np.ndarray]) -> np.ndarray:
        """Like `encode`, for a batch of each of `fields`."""
        blocks = self.preprocess(leaves, NUMPY)
        if len(blocks) == 1:
            return blocks[0]
        if self.byte_count:
            blocks = [np.ascontiguousarray(block).view(np.uint8) for block in blocks]
            blocks.append(np.zeros((len(blocks[0]), self._padding), np.uint8))
        return np.concatenate(blocks, 1)

    def preprocess(self, leaves: Sequence[Array], backend: ArrayBackend) -> list[Array]:
        """Converts a batch of each of `fields` into blocks of the shape [batch, values]."""
        if self.is_index:
            start = int(self.space.start)  # type: ignore[attr-defined]
            return [backend.cast(leaves[0], np.int64, copy=False).reshape(-1, 1) - start]
        vectors, images = [], {}
        for field, values in zip(self.fields, leaves, strict=True):
            if field.image_axes:
                images[field.path] = _convert_image(field, values, backend)
            else:
                vectors.append(_convert_to_features(field, values, backend))
        blocks = [images[image.path] for image in self.images] if images else []
        if not vectors:
            return blocks
        xp = backend.xp
        features = vectors[0] if len(vectors) == 1 else xp.concat(vectors, 1)
        if self.log_scale:
            magnitudes = xp.log1p(self.log_scale * xp.abs(features)) / math.log1p(self.log_scale)
            features = 2 * backend.copy_sign(magnitudes, features) - 1
        return [features, *blocks]


def _convert_image(field: Field, values: Array, backend: ArrayBackend) -> Array:
    if not field.is_byte_image:
        values = _convert_to_features(field, values, backend).reshape(-1, *field.shape)
    axes = (0, *(axis + 1 for axis in field.image_axes))
    return backend.permute_axes(values, axes).reshape(-1, field.element_count)


def _convert_to_features(field: Field, values: Array, backend: ArrayBackend) -> Array:
    xp, constant = backend.xp, backend.convert_constant
    if field.one_hot_table is not None:
        indices, categories = map(constant, field.one_hot_table)
        values = backend.cast(values, np.int64).reshape(-1, field.element_count)
        return backend.cast(values[:, indices] == categories, np.float32)
    features = raw = backend.cast(values, np.float32).reshape(-1, field.element_count)
    if field.is_float and (replacements := backend.get_replacements(field, raw)) is not None:
        masks = xp.isnan(raw), raw == -math.inf, raw == math.inf
        for mask, replacement in zip(masks, replacements, strict=True):
            features = xp.where(mask, constant(replacement), features)
    if field.divisor != 1:
        features = features / field.divisor
    if field.indicator_indices:
        indices, infinities = map(constant, field.indicator_table)
        features = xp.concat([features, backend.cast(raw[:, indices] == infinities, np.float32)], 1)
    return features


class ActionCodec:
    """Decodes rows into an env's actions.

    For a Box, a row is in [-1, 1] and is stretched over the bounds. For a discrete space, it is one
    index from 0, which counts the combinations of a MultiDiscrete or MultiBinary in C order.
    """

    def __init__(self, space: Space) -> None:
        self.space, self._shape = space, (-1, *(space.shape or ()))
        self.choice_counts = get_choice_counts(space)
        self.size = math.prod(self.choice_counts or space.shape or ())
        self._is_scalar_index = isinstance(space, spaces.Discrete)
        self._start = np.ravel(getattr(space, "start", 0)).astype(np.int64)
        if isinstance(space, spaces.Box):
            low, high = space.low.ravel(), space.high.ravel()
            self._box_constants = low, high, (high + low) / 2, (high - low) / 2

    @cached_property
    def _combinations(self) -> np.ndarray:
        return np.stack(np.unravel_index(np.arange(self.size), self.choice_counts), 1)

    def decode(self, rows: Array, backend: ArrayBackend = NUMPY) -> Array:
        xp, constant = backend.xp, backend.convert_constant
        if self._is_scalar_index:
            return rows[:, 0] + constant(self._start)
        if self.choice_counts:
            return self.decode_choices(constant(self._combinations)[rows[:, 0]], backend)
        low, high, center, half_range = map(constant, self._box_constants)
        actions = xp.minimum(xp.maximum(center + half_range * rows, low), high)
        return backend.cast(actions, self.space.dtype, copy=False).reshape(self._shape)

    def decode_choices(self, choices: Array, backend: ArrayBackend = NUMPY) -> Array:
        """Decodes rows that hold an index from 0 for each element of a discrete action."""
        actions = choices + backend.convert_constant(self._start)
        return backend.cast(actions, self.space.dtype, copy=False).reshape(self._shape)
