"""What a robot knows about a spreading fire before an episode."""

from dataclasses import dataclass

import numpy as np

from wayout.common.errors import InputError
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.maps.floor_plan import DANGER, EXIT, FloorPlan

MAX_ORIGINS, MIN_ORIGINS, MAX_TABLE_ENTRIES = 1500, 30, 60_000_000


@dataclass(frozen=True, eq=False)
class FireModel:
    """The task's settings and its plan at the task's cell size. It is compared by content."""

    task: EvacuationSettings
    plan: FloorPlan

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FireModel) and self._get_key() == other._get_key()

    def __hash__(self) -> int:
        return hash(self._get_key())

    def _get_key(self) -> tuple[str, str]:
        return self.plan.compute_fingerprint(), self.task.model_dump_json(exclude={"map"})


def get_origin_count(fire_model: FireModel) -> int:
    """Returns how many candidate origins a belief can hold; raises `InputError` if too few.

    Each origin needs an arrival time per open cell, and a deadline per open cell and exit.
    """
    from scipy import ndimage

    cells = fire_model.plan.cells
    entry_count = int(np.count_nonzero(cells <= DANGER)) * (1 + ndimage.label(cells == EXIT)[1])
    if entry_count > (limit := MAX_TABLE_ENTRIES // MIN_ORIGINS):
        raise InputError(
            f"open cells x (exits + 1) is {entry_count:,}, past memory: fire's limit of "
            f"{limit:,}; raise task.cell_size"
        )
    return min(MAX_TABLE_ENTRIES // entry_count, MAX_ORIGINS)
