from pathlib import Path

import gymnasium
import numpy as np
import pytest
from navigation_files import StraightDriver, write_pedestrians, write_scenarios
from PIL import Image

from wayout.envs.navigation import animation, rendering
from wayout.envs.navigation.plots import rank_comparison_episodes, select_route_episodes
from wayout.envs.navigation.replays import get_outcome, replay_episodes
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.command import evaluate, make_agent
from wayout.platform.evaluation.evaluator import Evaluator


def count_pixels(image, color):
    return np.all(np.asarray(image)[..., :3] == color, axis=-1).sum()


@pytest.fixture
def replays():
    spec = load_spec("navigation", {"task.scenarios": write_scenarios()})
    agent = make_agent(StraightDriver, None, spec)
    return replay_episodes(Evaluator(spec.task, 2), agent, np.arange(3), [1, 4, 1])


def test_replay_has_each_step_once_and_ends_with_a_snapshot(replays):
    assert [get_outcome(replay.record) for replay in replays] == ["success", "success", "collided"]
    for replay, stride in zip(replays, (1, 4, 1), strict=True):
        length = int(replay.record["length"])
        assert len(replay.positions) == length + 1
        assert [item.step for item in replay.snapshots] == [*range(0, length, stride), length]


def test_animation_drops_frames_to_meet_its_size_limit(replays, monkeypatch):
    panels, path = [animation.Panel("a/very/long/path" * 9, "", replays[2])], Path("episode.gif")
    animation.write_animation(panels, 0.1, "", path)
    monkeypatch.setattr(animation, "MAX_BYTES", path.stat().st_size)
    animation.write_animation(panels, 0.1, "", path)
    assert path.stat().st_size < animation.MAX_BYTES
    with Image.open(path) as frames:
        assert not count_pixels(frames.convert("RGB"), rendering.COLLISION)
        frames.seek(frames.n_frames - 1)
        assert count_pixels(frames.convert("RGB"), rendering.COLLISION)


def test_report_marks_a_collision_with_a_person():
    overrides = {"task.pedestrians": write_pedestrians(), "evaluation.final_episodes": 1}
    metrics = evaluate("navigation_files:StraightDriver", "navigation", overrides, "out")
    assert metrics["collision_rate"] == 1
    for name in ("routes.png", "episode.gif"):
        with Image.open(f"out/pictures/{name}") as image:
            image.seek(image.n_frames - 1)
            for color in (rendering.COLLISION, rendering.PERSON):
                assert count_pixels(image.convert("RGB"), color) > 100


def test_render_is_centred_on_the_robot():
    env = gymnasium.make(
        "wayout/Navigation-v0", pedestrians=write_pedestrians(), render_mode="rgb_array"
    )
    env.reset(seed=0)
    frame = env.render()
    robot_pixels = np.argwhere(np.all(frame == rendering.ROBOT, axis=-1))
    assert frame.shape == (560, 560, 3)
    assert robot_pixels.mean(0) == pytest.approx([280, 280], abs=2)
    assert count_pixels(frame, rendering.PERSON) > 200
    assert count_pixels(frame, rendering.SCAN)


def test_routes_show_rare_failures():
    outcomes = ["success"] * 20 + ["timeout"] * 3 + ["collided"] * 10
    assert select_route_episodes(outcomes) == [0, 1, 23, 24, 25, 26, 27, 20]
    assert select_route_episodes(outcomes[:21]) == [0, 1, 2, 3, 4, 5, 6, 20]


def test_compared_episode_agrees_with_the_overall_result():
    def make_records(successes, lengths):
        return [{"success": s, "length": n} for s, n in zip(successes, lengths, strict=True)]

    worse = make_records([1, 1, 0, 0], [50, 50, 5, 40])
    better = make_records([1, 0, 1, 1], [50, 50, 50, 50])
    assert rank_comparison_episodes([worse, better]) == [3, 2, 0, 1]
