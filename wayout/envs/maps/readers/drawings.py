"""Plans drawn as images: dark areas and lines are walls, red is danger, and green is exit."""

from pathlib import Path

import numpy as np
from PIL import Image

from wayout.common.errors import InputError
from wayout.envs.maps.floor_plan import DANGER, EXIT, FREE, WALL, FloorPlan
from wayout.envs.maps.readers.images import read_rgba

# Levels are from 0 to 255. A pixel with a luminance below this is a wall in any surroundings.
WALL_LUMINANCE = 160
# A saturated colour's own channel is at least this, and the others are at most two thirds of it.
MIN_SATURATED_LEVEL = 100
# A pale colour's own channel exceeds the others by at least this.
MIN_PALE_EXCESS = 16
# A line is at least this much darker than its surroundings. Lossy formats ring beside edges.
MIN_LINE_CONTRAST, MIN_LOSSY_LINE_CONTRAST = 24, 48
LOSSY_SUFFIXES = (".jpg", ".jpeg", ".webp")
# A line is narrower than this many pixels, or than this fraction of the image's longer side.
MIN_LINE_WIDTH_LIMIT, LINE_WIDTH_FRACTION = 9, 0.02
# JPEG spreads a colour over a block of this many pixels, even across a wall.
JPEG_BLOCK_SIZE = 16
# A grey area is at least this much darker than the background. Small ones are obstacles.
MIN_GREY_CONTRAST, MAX_GREY_FRACTION = 32, 0.05


def read_drawing(path: Path) -> FloorPlan:
    """Reads one cell per pixel. Transparent pixels count as a white background."""
    from scipy import ndimage

    image = read_rgba(path)
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    red, green, blue = (np.asarray(image.getchannel(name)) for name in "RGB")
    is_dark = np.asarray(image.convert("L")) < WALL_LUMINANCE
    is_lossy = path.suffix.lower() in LOSSY_SUFFIXES

    is_exit = _is_saturated(green, red, blue)
    is_near_exit = ndimage.maximum_filter(is_exit, JPEG_BLOCK_SIZE + 1) & is_lossy
    is_exit |= _is_pale(green, red, blue, hue_tolerance=1.0) & ~is_dark & ~is_near_exit
    # The tighter tolerance keeps beige and peach floors from counting as red.
    is_danger = _is_pale(red, green, blue, hue_tolerance=0.5) & ~is_dark
    is_danger |= _is_saturated(red, green, blue)

    levels = np.minimum(np.minimum(red, green), blue)
    line_width_limit = max(MIN_LINE_WIDTH_LIMIT, int(LINE_WIDTH_FRACTION * max(levels.shape))) | 1
    contrast = ndimage.black_tophat(levels, line_width_limit)
    is_line = contrast >= (MIN_LOSSY_LINE_CONTRAST if is_lossy else MIN_LINE_CONTRAST)
    is_neutral = np.maximum(np.maximum(red, green), blue) - levels < MIN_PALE_EXCESS
    is_flat = contrast < MIN_LINE_CONTRAST
    is_grey_area = _find_grey_areas(path, levels, is_neutral & is_flat & ~is_dark)

    cells = np.where(is_dark | is_line | is_grey_area, np.uint8(WALL), np.uint8(FREE))
    cells[is_exit], cells[is_danger] = EXIT, DANGER
    return FloorPlan(cells)


def _is_saturated(channel: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    return (channel >= MIN_SATURATED_LEVEL) & (np.maximum(second, third) <= channel // 3 * 2)


def _is_pale(
    channel: np.ndarray, second: np.ndarray, third: np.ndarray, hue_tolerance: float
) -> np.ndarray:
    """The other two channels may differ by `hue_tolerance` times the excess of `channel`."""
    higher, lower = np.maximum(second, third), np.minimum(second, third)
    excess = channel - np.minimum(channel, higher)
    return (excess >= MIN_PALE_EXCESS) & (higher - lower <= np.float16(hue_tolerance) * excess)


def _find_grey_areas(path: Path, levels: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    """Returns the mask of the candidates that are clearly darker than the background.

    Raises an InputError above MAX_GREY_FRACTION, since a large grey area may be a floor, a solid
    wall or unknown space.
    """
    if not is_candidate.any():
        return is_candidate
    background = np.percentile(levels[is_candidate], 99.5)
    is_grey = is_candidate & (levels <= int(background) - MIN_GREY_CONTRAST)
    if (fraction := is_grey.mean()) > MAX_GREY_FRACTION:
        row, column = np.unravel_index(is_grey.argmax(), is_grey.shape)
        raise InputError(
            f"{path}: {fraction:.0%} of the image is grey (level {levels[row, column]} at "
            f"{column},{row}), which could be floor, wall or unknown space. Paint floors white and "
            "walls black or, if this is a ROS map's image, name its YAML file instead"
        )
    return is_grey
