import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageDraw
from plans import make_plan
from support import PROJECT_ROOT

import wayout
from wayout.envs.evacuation.config import EvacuationSettings
from wayout.envs.maps.floor_plan import DANGER, EXIT, FREE, WALL, FloorPlan
from wayout.envs.maps.readers import read_plan
from wayout.envs.maze.config import MazeSettings
from wayout.envs.source_seeking.config import SourceSettings


def draw_plan(background="white"):
    """Anti-aliased, with a thin slanted wall from top to bottom."""
    large = Image.new("RGBA", (400, 240), background)
    draw = ImageDraw.Draw(large)
    draw.line([(190, -8), (213, 248)], "black", 6)
    draw.rectangle([40, 40, 120, 120], "red")
    draw.rectangle([216, 100, 300, 200], "#00c000")
    return large.resize((100, 60), Image.Resampling.LANCZOS)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("plain.png", draw_plan().convert("RGB")),
        ("lossy.JPG", draw_plan().convert("RGB")),
        ("palette.png", draw_plan().convert("RGB").quantize(16)),
        ("alpha.png", draw_plan((0, 0, 0, 0))),
    ],
)
def test_drawing_is_read_the_same_in_every_format(name, image):
    image.save(name)
    plan = read_plan(name)
    assert [plan.cells[cell] for cell in ((20, 20), (40, 65), (55, 10))] == [DANGER, EXIT, FREE]
    starts = gymnasium.make_vec("wayout/Maze-v0", map=plan).starts
    assert 45 < starts[:, 0].min() < 55  # nothing leaks through the wall


def test_sixteen_bits_are_scaled_and_not_clipped():
    Image.fromarray(np.array([[3000, 60000]], np.uint16)).save("deep.png")
    assert read_plan("deep.png").cells.tolist() == [[WALL, FREE]]


def write_map_yaml(image):
    Path("map.yaml").write_text(
        f"image: {image}\nresolution: 1\norigin: [0, 0, 0]\noccupied_thresh: 0.65\nfree_thresh: 0.2"
    )
    return "map.yaml"


def test_ascii_pgm_is_read_only_through_its_yaml():
    Path("map.pgm").write_text("P2\n# saved by hand\n2 1\n255\n0 254\n")
    assert read_plan(write_map_yaml("map.pgm")).cells.tolist() == [[WALL, FREE]]
    with pytest.raises(wayout.InputError, match=r"name map\.yaml instead"):
        read_plan("map.pgm")


def test_reader_memory_is_bounded_and_cell_limit_is_enforced():
    Image.new("L", (2000, 2000), 254).save("map.png")
    tracemalloc.start()
    assert read_plan(write_map_yaml("map.png")).free_cell_count == 4_000_000
    assert tracemalloc.get_traced_memory()[1] < 30 * 4_000_000
    tracemalloc.stop()
    Path("huge.pgm").write_text("P5\n6000 6000\n255\n")
    with pytest.raises(wayout.InputError, match="exceeds the limit of 25,000,000 cells"):
        read_plan("huge.pgm")


def test_spec_regions_are_marked_without_removing_walls():
    settings = MazeSettings.parse(
        {
            "exits": {"rectangle": [[4, 0], [9, 9]]},
            "dangers": ["4,1"],
            "starts": [{"polygon": [[0, 0], [2, 0], [0, 2]]}],
        },
        "spec",
    )
    fitted = settings.fit_plan(make_plan(".#...", ".....", "....#"))
    assert fitted.cells.tolist() == make_plan("S#S.E", "SS..!", "S...#").cells.tolist()
    assert MazeSettings.parse(settings.model_dump(mode="json"), "stored") == settings


def test_rectangle_is_in_map_frame():
    plan = FloorPlan(np.zeros((4, 4), np.uint8), 1.0, (10, 0, np.pi / 2))
    settings = MazeSettings(exits={"rectangle": [[9.2, 0.2], [9.8, 2.8]]})
    assert np.argwhere(settings.fit_plan(plan).cells == EXIT).tolist() == [[3, 0], [3, 1], [3, 2]]


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        ({"rectangle": [[50, 50], [60, 60]]}, "covers no free cell"),
        ({"polygon": [[0, 0], [1, 1]]}, "at least 3"),
        ({"rectangel": [[0, 0], [1, 1]]}, "did you mean 'rectangle'"),
        ([1, 2, 3], "expected X,Y"),
    ],
)
def test_invalid_region_error_names_cause(region, cause):
    with pytest.raises(wayout.InputError, match=cause):
        MazeSettings.parse({"dangers": [region]}, "spec").fit_plan(make_plan("E."))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            MazeSettings(exits=[6.5, 0], starts=[0.65, 4.02], cell_size=0.25),
            r"start near 0\.6.* is blocked",
        ),
        (
            SourceSettings(source=(0.65, 4.02), start_distance=3, cell_size=0.25),
            "cells of 0.25 m: source",
        ),
        (SourceSettings(cell_size=5, start_distance=2), "no cell is free"),
    ],
)
def test_cell_size_that_blocks_a_marker_is_rejected(settings, cause):
    with pytest.raises(wayout.InputError, match=cause):
        settings.fit_plan(read_plan(PROJECT_ROOT / "examples/office/map.yaml"))


def test_ray_count_span_range_and_noise_are_configurable():
    assert EvacuationSettings(ray_count=4).get_ray_angles() == [-180, -90, 0, 90]
    assert EvacuationSettings(ray_count=3, ray_span=90).get_ray_angles() == [-45, 0, 45]
    envs = gymnasium.make_vec("wayout/Evacuation-v0", 4000, ray_count=1, ray_range=5, ray_noise=0.1)
    readings = envs.reset(seed=0, options={"start": (10, 20), "heading": 0})[0] * 5
    assert (readings[:, 0].mean(), readings[:, 0].std()) == pytest.approx((1.875, 0.1), abs=0.01)
    assert (readings[:, 1:] == 5).all()
