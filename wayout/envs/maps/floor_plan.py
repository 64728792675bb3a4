"""The occupancy grid that every task runs on, and its coordinate frames."""

import hashlib
import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from wayout.common.errors import InputError

# Cell kinds in ascending priority: where several fall into one cell, the highest is kept.
FREE, START, VICTIM, EXIT, DANGER, HIDDEN_WALL, UNKNOWN, WALL = range(8)

MAX_CELLS = 25_000_000

Cell = tuple[int, int]
"""A cell's (row, column)."""


def make_kind_mask(*kinds: int) -> int:
    """Returns a bit mask in which bit `kind` is set for each of `kinds`."""
    return sum(1 << kind for kind in kinds)


def check_cell_count(height: int, width: int, source: object) -> None:
    """Raises an InputError that names `source` if the grid exceeds MAX_CELLS."""
    if height * width > MAX_CELLS:
        raise InputError(f"{source}: {width} x {height} exceeds the limit of {MAX_CELLS:,} cells")


@dataclass(frozen=True, eq=False)
class FloorPlan:
    """A grid of cell kinds. Row 0 is the top, and everything outside the grid is a wall.

    Grid coordinates are (x, y) in cells, rightward and downward from the upper left corner. User
    coordinates (X,Y) are metres in the map frame if the plan has an `origin`, and otherwise a
    cell's column and row.
    """

    cells: np.ndarray
    """Cell kinds, uint8 [height, width]."""
    cell_size: float = 1.0
    """The side of a cell in metres."""
    origin: tuple[float, float, float] | None = None
    """The lower left corner's x, y and anticlockwise yaw in the map frame."""
    is_image: bool = True
    """Whether it may show the building's exterior. False for text plans."""
    is_version_1: bool = False
    """Whether a version-1 run stored it. Such a run trained on an unrefined default cell size."""
    subdivision: int = 1
    """Cells per unit of X and Y, on a plan without an `origin`."""

    def __reduce__(self) -> tuple:
        # Plans are pickled for remote env runners, and compress about a hundredfold.
        return _unpickle_plan, (
            zlib.compress(self.cells.tobytes()),
            self.width,
            self.cell_size,
            self.origin,
            self.is_image,
            self.is_version_1,
            self.subdivision,
        )

    @property
    def height(self) -> int:
        return self.cells.shape[0]

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    @property
    def free_cell_count(self) -> int:
        return int(np.count_nonzero(self.cells <= EXIT))

    def compute_fingerprint(self) -> str:
        """Returns a SHA-256 of the content that is independent of the file's format."""
        frame = repr((self.cells.shape, self.cell_size, self.origin)).encode()
        return hashlib.sha256(frame + self.cells.tobytes()).hexdigest()

    def to_grid(self, points: np.typing.ArrayLike) -> np.ndarray:
        """Converts `points` [..., 2] from user coordinates to grid coordinates."""
        points = np.asarray(points, dtype=float)
        if self.origin is None:
            return (points + 0.5) * self.subdivision
        y_up_points = (points - self.origin[:2]) @ self._compute_rotation_matrix() / self.cell_size
        return y_up_points * (1, -1) + (0, self.height)

    def from_grid(self, points: np.typing.ArrayLike) -> np.ndarray:
        """Converts `points` [..., 2] from grid coordinates to user coordinates."""
        points = np.asarray(points, dtype=float)
        if self.origin is None:
            return points / self.subdivision - 0.5
        y_up_points = (points - (0, self.height)) * (1, -1) * self.cell_size
        return y_up_points @ self._compute_rotation_matrix().T + self.origin[:2]

    def get_cell_centers(self, cells: np.typing.ArrayLike) -> np.ndarray:
        """Returns the user coordinates of the centres of `cells` [..., (row, column)]."""
        return self.from_grid(np.asarray(cells)[..., ::-1] + 0.5)

    def get_open_cell(self, point: tuple[float, float], role: str) -> Cell:
        """Returns the cell that contains `point`, which is in user coordinates.

        Raises an InputError that names `role` if the cell is off the plan, blocked or dangerous.
        """
        x, y = self.to_grid(point)
        label = f"{role} {point[0]:g},{point[1]:g}"
        if not (0 <= x < self.width and 0 <= y < self.height):
            raise InputError(f"{label} is off the plan, which spans {self._format_extent()}")
        row, column = int(y), int(x)
        if self.cells[row, column] > EXIT:
            kind_names = {DANGER: "a danger zone", UNKNOWN: "unknown space"}
            kind_name = kind_names.get(self.cells[row, column], "a wall")
            raise InputError(
                f"{label} is in {kind_name}; `wayout map FILE --png OUT` shows free space"
            )
        return row, column

    def _format_extent(self) -> str:
        if self.origin is None:
            width, height = self.width // self.subdivision, self.height // self.subdivision
            return f"columns 0 to {width - 1} and rows 0 to {height - 1}"
        x, y = self.from_grid(
            [(column, row) for column in (0, self.width) for row in (0, self.height)]
        ).T
        return f"x {x.min():.1f} to {x.max():.1f} m and y {y.min():.1f} to {y.max():.1f} m"

    def _compute_rotation_matrix(self) -> np.ndarray:
        assert self.origin is not None
        cos, sin = math.cos(self.origin[2]), math.sin(self.origin[2])
        return np.array([[cos, -sin], [sin, cos]])


def _unpickle_plan(
    compressed_cells: bytes, width: int, cell_size: float, *fields: Any
) -> FloorPlan:
    cells = np.frombuffer(bytearray(zlib.decompress(compressed_cells)), np.uint8).reshape(-1, width)
    return FloorPlan(cells, cell_size, *fields)
