"""The regions that a spec marks on a plan: points, rectangles and polygons in user coordinates."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    model_validator,
)

from wayout.common.config import Number, Settings

Coordinate = Annotated[Number, Field(ge=-1e8, le=1e8)]


def _split_point(point: object) -> tuple[object, ...]:
    parts = point.split(",") if isinstance(point, str) else point
    if not isinstance(parts, list | tuple | np.ndarray) or len(parts) != 2:
        raise ValueError(f"expected X,Y, got {point!r}")
    return tuple(parts)


Point = Annotated[tuple[Coordinate, Coordinate], BeforeValidator(_split_point)]


class Area(Settings):
    """A rectangle or a polygon."""

    rectangle: tuple[Point, Point] | None = None
    """Two opposite corners, each as X,Y."""
    polygon: Annotated[list[Point], Field(min_length=3)] | None = None
    """At least three vertices, each as X,Y."""

    @model_validator(mode="after")
    def _check_single_shape(self) -> Self:
        if (self.rectangle is None) == (self.polygon is None):
            raise ValueError("expected X,Y, {rectangle: [[X,Y], [X,Y]]} or {polygon: [[X,Y], ...]}")
        return self

    def get_corners(self) -> list[tuple[float, float]]:
        if self.rectangle is None:
            return self.polygon or []
        (left, bottom), (right, top) = self.rectangle
        return [(left, bottom), (right, bottom), (right, top), (left, top)]


def _parse_region(value: object) -> Area | tuple[float, float]:
    if isinstance(value, dict | Area):
        return Area.model_validate(value)
    return TypeAdapter(Point).validate_python(value)


def _serialize_region(region: Area | tuple[float, float]) -> dict[str, Any] | list[float]:
    return (
        region.model_dump(mode="json", exclude_none=True)
        if isinstance(region, Area)
        else list(region)
    )


def as_region_list(regions: Any) -> Any:
    """Wraps a single region in a list."""
    is_single_region = isinstance(regions, str | dict) or (
        isinstance(regions, list | tuple) and regions and isinstance(regions[0], int | float)
    )
    return [regions] if is_single_region else regions


Region = Annotated[Any, PlainValidator(_parse_region), PlainSerializer(_serialize_region)]
"""An (X, Y) point or an Area."""
Regions = Annotated[list[Region], BeforeValidator(as_region_list)]
