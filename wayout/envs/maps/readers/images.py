"""Image decoding with size limits."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from wayout.common.errors import InputError
from wayout.common.files import check_file
from wayout.envs.maps.floor_plan import MAX_CELLS, check_cell_count

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
MAX_BYTES = 10 * MAX_CELLS
PLOT_METADATA = {"Software": "Wayout"}


def is_generated_plot(path: Path) -> bool:
    """Returns whether `path` is a PNG file that Wayout wrote."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return PLOT_METADATA.items() <= image.info.items()
    except OSError, Image.DecompressionBombError:
        return False


def read_rgba(path: Path) -> Image.Image:
    check_file(path, MAX_BYTES)
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as image,
        ):
            check_cell_count(image.height, image.width, path)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # 16 bits, which Pillow would clip rather than scale
                return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGBA")
            return image.convert("RGBA")
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path}: exceeds the limit of {MAX_CELLS:,} cells") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path}: the image is cut off or damaged ({error})") from None
