"""Decides, from an observation space and the settings, how each leaf is preprocessed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from wayout.algos.core.space_trees import (
    ArraySpace,
    KeyPath,
    format_key,
    format_observation_name,
    iterate_leaves,
)
from wayout.common.errors import InputError, format_suggestion

# Policies and checkpoints store their version; a file without one has version 1. Version 1 scales
# only a top-level uint8 Box, reads every image as channels-last, and has no infinity indicators.
PREPROCESSING_VERSION = 2
# Many envs declare the dtype's maximum in place of an infinite bound.
MAX_FINITE_BOUND = 1e30
MAX_PIXEL_VALUE = 65_535
MAX_COLOR_CHANNELS = 4
# An infinity with no finite bound on its side is read as this far beyond the neutral value.
INFINITY_OFFSET = 10.0

ChannelOrder = Literal["auto", "first", "last"]
ConvLayer = tuple[int, int, int]


class PreprocessingSettings(NamedTuple):
    """The algorithm settings that preprocessing reads, with the values that disable them."""

    ignore_observations: Sequence[str] = ()
    conv: Sequence[ConvLayer] = ()
    encoder: str | None = None
    image_channels: ChannelOrder = "auto"
    log_observations: float = 0.0


@dataclass(frozen=True)
class Field:
    """One leaf of an observation. Two fields are equal if they preprocess a leaf identically."""

    path: KeyPath
    space: ArraySpace = field(compare=False)
    divisor: float = 1.0
    indicator_indices: tuple[int, ...] = ()
    """The flat indices of the elements that get an extra feature, which is 1 for an infinity."""
    image_axes: tuple[int, ...] = ()
    """For an input to an image encoder, the permutation of its axes that puts channels first."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.space.shape or ()

    @cached_property
    def element_count(self) -> int:
        return math.prod(self.shape)

    @property
    def feature_count(self) -> int:
        return int(spaces.flatdim(self.space)) + len(self.indicator_indices)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        *channels, height, width = (self.shape[axis] for axis in self.image_axes)
        return math.prod(channels), height, width

    @cached_property
    def is_float(self) -> bool:
        return np.issubdtype(self.space.dtype, np.floating)

    @cached_property
    def is_byte_image(self) -> bool:
        """Such an image stays uint8 in replay, and the first convolution scales it."""
        return bool(self.image_axes) and self.space.dtype == np.uint8

    @cached_property
    def one_hot_table(self) -> tuple[np.ndarray, np.ndarray] | None:
        """For each one-hot feature, the flat index of its element and the value that sets it."""
        if not isinstance(space := self.space, spaces.Discrete | spaces.MultiDiscrete):
            return None
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        starts = np.ravel(space.start).tolist()
        values = [np.arange(count) + start for count, start in zip(counts, starts, strict=True)]
        return np.repeat(np.arange(len(counts)), counts), np.concatenate(values)

    @cached_property
    def indicator_table(self) -> tuple[np.ndarray, np.ndarray]:
        """For each indicator, the flat index of its element and the infinity that sets it."""
        assert isinstance(self.space, spaces.Box)
        indices = np.array(self.indicator_indices)
        low, _ = _get_flat_bounds(self.space)
        return indices, np.where(np.isfinite(low[indices]), np.inf, -np.inf).astype(np.float32)

    @cached_property
    def replacements(self) -> np.ndarray:
        """The flat values that replace NaN, -inf and +inf in a float Box: [3, element_count]."""
        assert isinstance(self.space, spaces.Box)
        low, high = _get_flat_bounds(self.space)
        neutral = np.clip(0.0, low, high)
        lowest = np.where(np.isfinite(low), low, neutral - INFINITY_OFFSET)
        highest = np.where(np.isfinite(high), high, neutral + INFINITY_OFFSET)
        return np.array([neutral, lowest, highest], np.float32)


def build_fields(space: Space, settings: PreprocessingSettings, version: int) -> list[Field]:
    """Raises `InputError` if the networks cannot take the space under these settings.

    For a user's encoder, it omits infinity indicators and keeps uint8 images as bytes.
    """
    ignored_keys, channel_order = settings.ignore_observations, settings.image_channels
    _check_ignored_keys(space, ignored_keys)
    fields = []
    for path, leaf in iterate_leaves(space, ignored_keys):
        if not isinstance(leaf, ArraySpace):
            raise InputError(_describe_unsupported_leaf(space, path, leaf, ignored_keys))
        if not isinstance(leaf, spaces.Box):
            fields.append(Field(path, leaf))
        elif version == 1:
            fields.append(Field(path, leaf, 255.0 if leaf.dtype == np.uint8 and not path else 1.0))
        elif settings.encoder:
            is_image = leaf.dtype == np.uint8 and 2 <= len(leaf.shape) <= 4
            axes = _get_image_axes(leaf.shape, channel_order) if is_image else ()
            fields.append(Field(path, leaf, _get_divisor(leaf), image_axes=axes))
        else:
            low, high = _get_flat_bounds(leaf)
            half_bounded = np.flatnonzero(np.isfinite(low) != np.isfinite(high)).tolist()
            indicators = tuple(half_bounded) if leaf.low.dtype.kind == "f" else ()
            fields.append(Field(path, leaf, _get_divisor(leaf), indicators))
    if not fields:
        raise InputError("no observation is left for the networks; shorten ignore_observations")
    if settings.conv:
        return _mark_images(fields, settings.conv, "last" if version == 1 else channel_order)
    return fields


def check_convolutions(layers: Sequence[ConvLayer], side: int, key: str) -> None:
    for layer_number, (_, kernel, stride) in enumerate(layers, start=1):
        if kernel > side:
            raise InputError(
                f"{key}: layer {layer_number}'s kernel is wider than its {side} pixels"
            )
        side = (side - kernel) // stride + 1


def _check_ignored_keys(space: Space, ignored_keys: Sequence[str]) -> None:
    paths = [path for path, _ in iterate_leaves(space)]
    keys = {format_key(path[: end + 1]): None for path in paths for end in range(len(path))}
    for key in ignored_keys:
        if key not in keys:
            hint = format_suggestion(key, keys) if keys else "it is not a Dict or a Tuple"
            raise InputError(f"ignore_observations: the observation has no key '{key}'; {hint}")


def _describe_unsupported_leaf(
    space: Space, path: KeyPath, leaf: Space, ignored_keys: Sequence[str]
) -> str:
    cause = (
        f"{format_observation_name(path)} is a {type(leaf).__name__}, and the networks take only "
        "Box, Discrete, MultiDiscrete and MultiBinary spaces, alone or in a Dict or Tuple"
    )
    leaves = dict(iterate_leaves(space, ignored_keys))
    keys = [format_key(path) for path, part in leaves.items() if not isinstance(part, ArraySpace)]
    if len(keys) == len(leaves):
        return f"{cause}; convert it with a Gymnasium ObservationWrapper"
    setting = f"algorithm.ignore_observations=[{', '.join([*ignored_keys, *keys])}]"
    return f"{cause}; to train without it, set '{setting}'"


def _get_flat_bounds(space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    low, high = (bound.astype(np.float64).ravel() for bound in (space.low, space.high))
    low[low < -MAX_FINITE_BOUND], high[high > MAX_FINITE_BOUND] = -np.inf, np.inf
    return low, high


def _get_divisor(space: spaces.Box) -> float:
    """Returns the upper bound of pixel data, and 1 for anything else."""
    low, high = _get_flat_bounds(space)
    maximum = float(high.max(initial=1.0))
    has_pixel_bounds = (low == 0).all() and (high == maximum).all() and maximum <= MAX_PIXEL_VALUE
    is_image = has_pixel_bounds and (len(space.shape) >= 2 or maximum == 255)
    return maximum if is_image or space.dtype == np.uint8 else 1.0


def _get_image_axes(shape: tuple[int, ...], channel_order: ChannelOrder) -> tuple[int, ...]:
    """The shape is height x width, with an optional channel axis and, before all, a frame axis."""
    axes = tuple(range(len(shape)))
    if len(shape) == 2:
        return axes
    first, middle, last = shape[-3:]
    if channel_order == "auto":
        is_square = first != middle == last
        has_few_channels = first < min(middle, last) and last > MAX_COLOR_CHANNELS
        channel_order = "first" if is_square or has_few_channels else "last"
    return axes if channel_order == "first" else (*axes[:-3], axes[-1], *axes[-3:-1])


def _mark_images(
    fields: list[Field], conv_layers: Sequence[ConvLayer], channel_order: ChannelOrder
) -> list[Field]:
    """Every array of 2 to 4 axes that is large enough for `conv_layers` is an image."""
    marked, errors = list(fields), []
    for index, candidate in enumerate(fields):
        if candidate.one_hot_table is None and 2 <= len(candidate.shape) <= 4:
            axes = _get_image_axes(candidate.shape, channel_order)
            image = replace(candidate, image_axes=axes, indicator_indices=())
            key = f"conv on {format_observation_name(image.path)}" if image.path else "conv"
            try:
                check_convolutions(conv_layers, min(image.image_shape[1:]), key)
                marked[index] = image
            except InputError as error:
                errors.append(error)
    if marked != fields:
        return marked
    if errors:
        raise errors[0]
    shapes = ", ".join(f"{format_observation_name(f.path)} has shape {f.shape}" for f in fields)
    raise InputError(f"conv needs an image, which is an array of 2 to 4 axes, and {shapes}")
