import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from PIL import Image, ImageDraw
from plans import random_plans

from wayout.common.errors import InputError
from wayout.envs.maps.floor_plan import DANGER, EXIT, FREE, UNKNOWN, WALL
from wayout.envs.maps.readers import read_plan
from wayout.envs.maps.readers.stored import encode_plan
from wayout.envs.maps.readers.text import TEXT_LEGEND

GRAY_LEVELS = np.array([[254, 0, 205], [254, 254, 128]], np.uint8)
EXPECTED_KINDS = [[FREE, WALL, UNKNOWN], [FREE, FREE, UNKNOWN]]


def write_ros_map(pixels, filename="map.pgm", **overrides):
    pixels.save(filename)
    metadata = {"image": filename, "resolution": 0.5, "origin": [1, 2, 0], "negate": 0}
    metadata |= {"occupied_thresh": 0.65, "free_thresh": 0.25} | overrides
    Path("map.yaml").write_text("".join(f"{key}: {value}\n" for key, value in metadata.items()))
    return "map.yaml"


@given(random_plans())
def test_plan_round_trips_through_text_npz_and_pickle(plan):
    symbols = {kind: symbol for symbol, kind in TEXT_LEGEND.items()}
    rows = ["".join(symbols[kind] for kind in row) for row in plan.cells]
    Path("plan.txt").write_bytes(("\ufeff" + " \r\n".join(rows) + "\r\n\r\n").encode())
    Path("plan.npz").write_bytes(encode_plan(plan))
    for copy in (read_plan("plan.txt"), read_plan("plan.npz"), pickle.loads(pickle.dumps(plan))):
        assert copy.compute_fingerprint() == plan.compute_fingerprint()


def test_moving_ai_terrain():
    Path("a.map").write_text("type octile\nheight 2\nwidth 4\nmap\n.GS@\nOTW.\n")
    assert read_plan("a.map").cells.tolist() == [[FREE] * 3 + [WALL], [WALL] * 3 + [FREE]]


@pytest.mark.parametrize(
    ("image", "overrides"),
    [
        (Image.fromarray(GRAY_LEVELS), {}),
        (Image.fromarray(255 - GRAY_LEVELS), {"negate": 1}),
        (Image.fromarray(GRAY_LEVELS).convert("RGB"), {"filename": "map.png"}),
        (Image.fromarray(GRAY_LEVELS.astype(np.uint16) * 257), {"filename": "map.png"}),
        (Image.fromarray(GRAY_LEVELS), {"image": "/home/author/maps/map.pgm"}),
    ],
)
def test_ros_images_keep_unknown_grey_unknown(image, overrides):
    assert read_plan(write_ros_map(image, **overrides)).cells.tolist() == EXPECTED_KINDS


def test_transparent_ros_pixels_are_unknown():
    image = Image.fromarray(np.array([[[254, 255], [254, 0]]], np.uint8))
    assert read_plan(write_ros_map(image, "map.png")).cells.tolist() == [[FREE, UNKNOWN]]


def test_origin_is_lower_left_corner_and_yaw_rotates_the_map():
    plan = read_plan(write_ros_map(Image.fromarray(GRAY_LEVELS), origin=[1, 2, math.pi / 2]))
    corners = [(0, 2), (3, 2), (0, 0)]
    np.testing.assert_allclose(plan.from_grid(corners), [(1, 2), (1, 3.5), (0, 2)], atol=1e-9)
    np.testing.assert_allclose(plan.to_grid(plan.from_grid(corners)), corners, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "...\n..", "line 2: 2 cells, expected 3; is the file cut off"),
        ("a.txt", "..\n.?", "line 2: unknown cell '\\?'"),
        ("a.txt", "", "empty"),
        ("a.txt", "##", "no cell is free"),
        ("a.map", "type octile\nheight 3\nwidth 2\nmap\n..\n", "cut off"),
        ("a.map", "..\n", "starts with"),
        ("a.npz", "PK", "cannot be read"),
        ("a.dwg", "", "a map is"),
    ],
)
def test_invalid_plan_error_names_file_and_cause(name, content, cause):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_plan(name)


def test_missing_or_truncated_image_is_reported():
    with pytest.raises(InputError, match=r"not found; tried .*other\.pgm"):
        read_plan(write_ros_map(Image.fromarray(GRAY_LEVELS), image="other.pgm"))
    path = write_ros_map(Image.fromarray(GRAY_LEVELS))
    Path("map.pgm").write_bytes(Path("map.pgm").read_bytes()[:-2])
    with pytest.raises(InputError, match="cut off"):
        read_plan(path)


@pytest.mark.parametrize("mode", ["scale", "Trinary", "SCALE"])
def test_thresholds_are_inclusive_and_mode_ignores_case(mode):
    image = Image.fromarray(np.array([[255, 0, 254]], np.uint8))
    path = write_ros_map(image, free_thresh=0, occupied_thresh=1, mode=mode)
    assert read_plan(path).cells.tolist() == [[FREE, WALL, UNKNOWN]]


def test_substituted_image_is_reported(caplog, tmp_path):
    write_ros_map(Image.fromarray(GRAY_LEVELS), image="/home/author/map.pgm")
    read_plan(tmp_path / "map.yaml")
    assert f"/home/author/map.pgm does not exist; using {tmp_path}/map.pgm" in caplog.text


def test_map_yaw_can_be_ignored():
    plan = read_plan(
        write_ros_map(Image.fromarray(GRAY_LEVELS), origin=[1, 2, math.pi / 2]), "ignore"
    )
    np.testing.assert_allclose(plan.from_grid([(3, 2)]), [(2.5, 2)])


@pytest.mark.parametrize(
    ("image_path", "yaml_path"),
    [("a.pgm", "a.yml"), ("slam.pgm", "house.yaml"), ("a.png", "B.YAML"), ("in/a.pgm", "b.yaml")],
)
def test_ros_image_is_not_read_as_drawing(image_path, yaml_path):
    Path("in").mkdir()
    Path(write_ros_map(Image.fromarray(GRAY_LEVELS), image_path)).rename(yaml_path)
    with pytest.raises(InputError, match=f"name {yaml_path} instead"):
        read_plan(image_path)


def test_drawing_beside_unrelated_ros_map_is_read():
    write_ros_map(Image.fromarray(GRAY_LEVELS), "old-plan.png")
    Image.new("L", (2, 1), 255).save("plan.png")
    assert read_plan("plan.png").free_cell_count == 2


def draw_two_rooms(floor="white", window="black", patch=None):
    """A wall at column 40 with a window in rows 10 to 29, and a patch in the left room."""
    image = Image.new("RGB", (80, 48), floor)
    draw = ImageDraw.Draw(image)
    draw.line([(40, 0), (40, 47)], "black")
    draw.line([(40, 10), (40, 29)], window)
    draw.rectangle([8, 8, 19, 19], patch or floor)
    return image


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize(
    ("floor", "window"),
    [("white", "#b9b9b9"), ("white", "#9cf"), ("#fff2cc", "#aaa"), ("#dcdcdc", "#a4a4a4")],
)
def test_light_lines_are_walls(floor, window, suffix):
    draw_two_rooms(floor, window).save(f"plan{suffix}", quality=90)
    cells = read_plan(f"plan{suffix}").cells
    assert (cells[:, 40] == WALL).all()
    assert (np.delete(cells, [39, 40, 41], axis=1) == FREE).all()


@pytest.mark.parametrize(
    ("color", "expected"),
    [
        ((255, 199, 206), DANGER),
        ((244, 204, 204), DANGER),
        ((255, 230, 230), DANGER),
        ((198, 239, 206), EXIT),
        ((200, 200, 200), WALL),
        ((240, 240, 240), FREE),
        ((252, 228, 214), FREE),
        ((221, 235, 247), FREE),
    ],
)
def test_pale_areas_are_classified_by_hue(color, expected):
    draw_two_rooms(patch=color).save("plan.png")
    assert (read_plan("plan.png").cells[8:20, 8:20] == expected).all()


def test_large_grey_area_is_refused_as_ambiguous():
    pixels = np.full((60, 60), 205, np.uint8)
    pixels[20:40, 20:40] = 254
    Image.fromarray(pixels).save("lost-yaml.pgm")
    with pytest.raises(InputError, match=r"89% of the image is grey \(level 205 at 0,0\)"):
        read_plan("lost-yaml.pgm")
