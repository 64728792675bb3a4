"""Small ROS maps for the navigation tests."""

from pathlib import Path

import numpy as np
from PIL import Image

RESOLUTION = 0.05


def write_ros_map(name, width, height, walls=(), origin=(0, 0, 0)):
    """`walls` are (left, bottom, right, top), in metres from the lower left corner."""
    pixels = np.full((round(height / RESOLUTION), round(width / RESOLUTION)), 254, np.uint8)
    for left, bottom, right, top in np.round(np.reshape(walls, (-1, 4)) / RESOLUTION).astype(int):
        pixels[bottom:top, left:right] = 0
    Image.fromarray(pixels[::-1]).save(f"{name}.png")
    path = Path(f"{name}.yaml").absolute()
    path.write_text(
        f"image: {name}.png\nresolution: {RESOLUTION}\norigin: {list(origin)}\nnegate: 0\n"
        "occupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return path


def write_scenario(map_path, start, goal, reference_length=10):
    path = map_path.with_suffix(".csv")
    values = ",".join(map(str, (map_path.name, *start, *goal, reference_length)))
    path.write_text(f"map,start_x,start_y,start_yaw,goal_x,goal_y,reference_length\n{values}\n")
    return path
