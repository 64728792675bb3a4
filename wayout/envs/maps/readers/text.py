"""Plans with one character per cell: Wayout's text plans and Moving AI maps."""

from pathlib import Path

import numpy as np

from wayout.common.errors import InputError
from wayout.common.files import read_text
from wayout.envs.maps import floor_plan
from wayout.envs.maps.floor_plan import FloorPlan

MAX_BYTES = 2 * floor_plan.MAX_CELLS

TEXT_LEGEND = {
    "#": floor_plan.WALL,
    ".": floor_plan.FREE,
    "!": floor_plan.DANGER,
    "E": floor_plan.EXIT,
    "S": floor_plan.START,
    "V": floor_plan.VICTIM,
    "x": floor_plan.HIDDEN_WALL,
}
# Water cannot be entered from land, so to a ground robot it is a wall.
MOVINGAI_LEGEND = dict.fromkeys(".GS", floor_plan.FREE) | dict.fromkeys("@OTW", floor_plan.WALL)


def read_text_plan(path: Path) -> FloorPlan:
    return FloorPlan(_parse_grid(path, _read_numbered_lines(path), TEXT_LEGEND))


def read_movingai(path: Path) -> FloorPlan:
    lines = _read_numbered_lines(path)
    try:
        header_end = [line.lower() for _, line in lines[:8]].index("map")
        header = dict(line.lower().split() for _, line in lines[:header_end])
        height, width = int(header["height"]), int(header["width"])
    except ValueError, KeyError:
        raise InputError(
            f"{path}: a Moving AI map starts with the lines "
            "'type octile', 'height H', 'width W' and 'map'"
        ) from None
    rows = lines[header_end + 1 :]
    if len(rows) != height:
        cause = "; the file is cut off" if len(rows) < height else ""
        raise InputError(f"{path}: the header says {height} rows, and {len(rows)} follow{cause}")
    return FloorPlan(_parse_grid(path, rows, MOVINGAI_LEGEND, width))


def _read_numbered_lines(path: Path) -> list[tuple[int, str]]:
    lines = enumerate(read_text(path, MAX_BYTES).splitlines(), start=1)
    return [(line_number, line.strip()) for line_number, line in lines if line.strip()]


def _parse_grid(
    path: Path, rows: list[tuple[int, str]], legend: dict[str, int], width: int | None = None
) -> np.ndarray:
    if not rows:
        raise InputError(f"{path}: the plan is empty")
    width = len(rows[0][1]) if width is None else width
    floor_plan.check_cell_count(len(rows), width, path)
    symbols = "".join(legend)
    for line_number, row in rows:
        if unknown_symbols := row.strip(symbols):
            raise InputError(
                f"{path}, line {line_number}: unknown cell {unknown_symbols[0]!r}; "
                f"cells are {' '.join(symbols)}"
            )
        if len(row) != width:
            cause = (
                "; is the file cut off?" if line_number == rows[-1][0] and len(row) < width else ""
            )
            raise InputError(
                f"{path}, line {line_number}: {len(row)} cells, expected {width}{cause}"
            )
    table = bytes.maketrans(symbols.encode(), bytes(legend.values()))
    kinds = bytearray("".join(row for _, row in rows), "ascii").translate(table)
    return np.frombuffer(kinds, np.uint8).reshape(len(rows), width)
