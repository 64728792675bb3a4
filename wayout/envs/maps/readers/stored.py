"""The copy of a plan that a run keeps, so that it does not depend on the user's files."""

import io
import zipfile
import zlib
from pathlib import Path

import numpy as np

from wayout.common.errors import InputError
from wayout.common.files import check_file
from wayout.envs.maps.floor_plan import MAX_CELLS, WALL, FloorPlan

# Version 1 has no `is_image`, and its runs never refine the default cell size.
FORMAT_VERSION = 2


def encode_plan(plan: FloorPlan) -> bytes:
    """Returns the content of a run's `plan.npz`."""
    buffer = io.BytesIO()
    np.savez_compressed(
        buffer,
        format_version=1 if plan.is_version_1 else FORMAT_VERSION,
        cells=plan.cells,
        cell_size=plan.cell_size,
        origin=plan.origin or (),
        is_image=plan.is_image,
    )
    return buffer.getvalue()


def read_stored_plan(path: Path) -> FloorPlan:
    check_file(path, 2 * MAX_CELLS)
    try:
        with np.load(path, allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > 2 * MAX_CELLS:
                raise ValueError(f"exceeds the limit of {MAX_CELLS:,} cells")
            if archive["format_version"] > FORMAT_VERSION:
                raise ValueError("a newer Wayout wrote it")
            cells, origin = archive["cells"], tuple(archive["origin"].tolist())
            if cells.dtype != np.uint8 or cells.ndim != 2 or cells.max() > WALL:
                raise ValueError("its cells are not a grid of cell kinds")
            return FloorPlan(
                cells,
                float(archive["cell_size"]),
                origin or None,
                is_image=bool(archive.get("is_image", True)),
                is_version_1=bool(archive["format_version"] == 1),
            )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as a stored plan: {error}") from None
