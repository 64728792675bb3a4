"""Sprites of people, objects and flames, as strokes between joints in metres right and up."""

from typing import NamedTuple

import numpy as np

Joint = tuple[float, float]
Stroke = tuple[Joint, Joint, float, int]
"""(start, end, radius, material): a capsule, or with radius 0 the box between the two joints."""
SKIN, UPPER, LOWER = range(3)


def _make_person(head: Joint, neck: Joint, hip: Joint, *limbs: tuple[Joint, Joint]) -> list[Stroke]:
    """`limbs` are two arms and then two legs, each as (middle joint, end joint)."""
    strokes = []
    for index, (middle, end) in enumerate(limbs):
        root, radius, material = (neck, 0.05, UPPER) if index < 2 else (hip, 0.075, LOWER)
        strokes += [(root, middle, radius, material), (middle, end, radius, material)]
    return [*strokes, (neck, hip, 0.15, UPPER), (head, head, 0.11, SKIN)]


# fmt: off
PEOPLE = {
    "standing": _make_person(
        (0, 1.62), (0, 1.35), (0, 0.92), ((-0.25, 1.12), (-0.28, 0.82)),
        ((0.25, 1.12), (0.28, 0.82)), ((-0.11, 0.5), (-0.14, 0.06)), ((0.11, 0.5), (0.14, 0.06))),
    "waving": _make_person(
        (0, 1.62), (0, 1.35), (0, 0.92), ((-0.32, 1.5), (-0.4, 1.85)),
        ((0.28, 1.15), (0.2, 0.9)), ((-0.15, 0.5), (-0.22, 0.06)), ((0.1, 0.5), (0.12, 0.06))),
    "stooping": _make_person(
        (0.38, 1.2), (0.18, 1.05), (-0.18, 0.8), ((0.25, 0.78), (0.4, 1.02)),
        ((0.1, 0.75), (0.12, 0.5)), ((0, 0.45), (-0.1, 0.06)), ((-0.15, 0.42), (-0.35, 0.06))),
    "kneeling": _make_person(
        (0.05, 1.15), (0, 0.88), (-0.05, 0.48), ((0.26, 0.7), (0.15, 1.0)),
        ((-0.24, 0.66), (-0.2, 0.42)), ((0.12, 0.08), (-0.35, 0.07)), ((0.3, 0.45), (0.3, 0.07))),
    "sitting": _make_person(
        (-0.18, 0.85), (-0.22, 0.58), (-0.2, 0.16), ((0, 0.42), (0.2, 0.48)),
        ((-0.4, 0.35), (-0.45, 0.06)), ((0.15, 0.42), (0.32, 0.07)), ((0.15, 0.1), (0.5, 0.07))),
    "crawling": _make_person(
        (0.5, 0.62), (0.24, 0.52), (-0.2, 0.46), ((0.3, 0.28), (0.38, 0.05)),
        ((0.16, 0.28), (0.18, 0.05)), ((-0.14, 0.08), (-0.55, 0.07)), ((-0.3, 0.1), (-0.62, 0.2))),
    "lying": _make_person(
        (-0.62, 0.13), (-0.35, 0.15), (0.05, 0.15), ((-0.25, 0.38), (-0.5, 0.42)),
        ((-0.15, 0.06), (0.1, 0.05)), ((0.36, 0.36), (0.6, 0.07)), ((0.4, 0.08), (0.75, 0.07))),
}
# Several objects have a person's height, a round top or limbs, so no one cue identifies a person.
OBJECTS: dict[str, list[Stroke]] = {
    "chair": [((-0.18, 0), (-0.18, 0.9), 0.02, LOWER), ((0.18, 0), (0.18, 0.9), 0.02, LOWER),
        ((-0.2, 0.42), (0.2, 0.48), 0, UPPER), ((-0.18, 0.68), (0.18, 0.9), 0, UPPER)],
    "plant": [((-0.12, 0), (0.12, 0.28), 0, LOWER), ((0, 0.28), (0, 0.7), 0.025, SKIN),
        ((0, 0.7), (-0.18, 1.05), 0.07, UPPER), ((0, 0.7), (0.2, 0.95), 0.07, UPPER)],
    "coat stand": [((0, 0.03), (0, 1.7), 0.025, LOWER), ((-0.18, 0.02), (0.18, 0.02), 0.02, LOWER),
        ((0.08, 1.45), (0.1, 0.95), 0.11, UPPER), ((-0.08, 1.62), (-0.08, 1.62), 0.09, SKIN)],
    "lamp": [((0, 0.03), (0, 1.45), 0.02, LOWER), ((-0.14, 0), (0.14, 0.05), 0, LOWER),
        ((0, 1.52), (0, 1.52), 0.14, SKIN)],
    "boxes": [((-0.2, 0), (0.2, 0.32), 0, LOWER), ((-0.1, 0.32), (0.16, 0.55), 0, UPPER)],
    "extinguisher": [((0, 0.1), (0, 0.45), 0.09, UPPER), ((0, 0.58), (0.14, 0.42), 0.02, LOWER)],
    "bag": [((-0.12, 0.12), (0.1, 0.13), 0.12, UPPER), ((0.24, 0.1), (0.24, 0.1), 0.1, SKIN)],
    "ladder": [((-0.2, 0), (0, 1.2), 0.025, LOWER), ((0.2, 0), (0, 1.2), 0.025, LOWER),
        ((-0.13, 0.4), (0.13, 0.4), 0.02, UPPER), ((-0.07, 0.8), (0.07, 0.8), 0.02, UPPER)],
}
FLAMES: list[Stroke] = [
    ((-0.25, 0.15), (-0.28, 0.7), 0.13, LOWER), ((0.25, 0.15), (0.27, 0.8), 0.12, LOWER),
    ((0, 0.2), (0.02, 1.1), 0.15, UPPER), ((0.02, 1.1), (-0.05, 1.45), 0.05, UPPER),
    ((-0.1, 0.14), (0.08, 0.45), 0.13, SKIN),
]
# fmt: on
# Sprite indices: people come first, then objects, then the flame.
FIRST_OBJECT, FLAME = len(PEOPLE), len(PEOPLE) + len(OBJECTS)


class SpriteTable(NamedTuple):
    offsets: np.ndarray  # [sprite + 1]: the index of each sprite's first stroke
    strokes: np.ndarray  # [stroke, (x, y, x, y, radius, material)]


def build_sprite_table() -> SpriteTable:
    sprites = [*PEOPLE.values(), *OBJECTS.values(), FLAMES]
    rows = [(*start, *end, *rest) for sprite in sprites for start, end, *rest in sprite]
    return SpriteTable(np.cumsum([0, *map(len, sprites)]), np.array(rows))
