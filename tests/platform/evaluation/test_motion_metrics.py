import csv
from pathlib import Path

import numpy as np
import pytest
from navigation_files import IdleDriver, StraightDriver, write_scenarios
from PIL import Image

import wayout
from wayout.algos.core.episode_metrics import EpisodeTracker, summarize_episodes
from wayout.common.errors import InputError
from wayout.platform.cli.summaries import print_evaluation
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.metrics import meets_quality, pool_evaluations


def summarize_step(**columns):
    tracker, count = EpisodeTracker(3), 3
    tracker.add_step(np.zeros(count), {key: np.array(value) for key, value in columns.items()})
    return summarize_episodes(tracker.get_records(np.arange(count), np.ones(count, bool)))


def test_summary_reports_collisions_and_the_time_of_successes(capsys):
    summary = summarize_step(
        is_success=[1, 1, 0],
        died=[0, 0, 1],
        collided=[0, 0, 1],
        seconds=[4, 6, 1],
        min_clearance=[0.5, 0.1, 0],
        mean_angular_acceleration=[1, 2, 6],
    )
    keys = ("collision_rate", "mean_seconds", "min_clearance", "mean_angular_acceleration")
    assert [summary[key] for key in keys] == pytest.approx([1 / 3, 5, 0.2, 3])
    assert "barn_score" not in summary
    print_evaluation(summary)
    output = capsys.readouterr().out
    assert "collisions" in output
    assert "deaths" not in output


def test_user_env_with_one_such_info_key_gets_no_motion_metrics():
    assert summarize_step(collided=[0, 0, 1]).keys() == summarize_step().keys()


def test_pooled_time_is_weighted_by_successes():
    evaluations = [
        {"success_rate": rate, "collision_rate": 1 - rate, "mean_seconds": seconds}
        for rate, seconds in ((0.75, 4), (0.25, 8), (0.0, None))
    ]
    pooled = pool_evaluations(evaluations)
    assert (pooled["mean_seconds"], pooled["collision_rate"]) == pytest.approx((5, 2 / 3))
    assert "collision_rate" not in pool_evaluations([{"success_rate": 1.0}])


def test_standing_still_does_not_meet_a_collision_threshold():
    quality = {"collision_rate": 0.1}
    assert meets_quality({"success_rate": 0.9, "collision_rate": 0.1}, quality)
    assert not meets_quality({"success_rate": 0.0, "collision_rate": 0.0}, quality)


@pytest.mark.parametrize(
    ("preset", "metric", "message"),
    [
        ("maze", "collision_rate", "maze reports no collision_rate"),
        ("navigation", "death_rate", "reports collision_rate"),
        ("navigation", "barn_score", "only on the test episodes"),
    ],
)
def test_threshold_on_a_metric_that_validation_lacks_is_refused(preset, metric, message):
    with pytest.raises(InputError, match=message):
        load_spec(preset, {"stop.quality": {metric: 0.1}})


def test_comparison_on_scenarios(store):
    overrides = {"task.scenarios": write_scenarios(), "task.time_limit": 2}
    overrides |= {"evaluation.final_episodes": 6}
    result = wayout.compare("navigation", [StraightDriver, IdleDriver], overrides, out="out")
    straight, idle = result["agents"]
    assert (straight["success_rate"], straight["collision_rate"]) == pytest.approx((2 / 3, 1 / 3))
    assert straight["collision_rate_low"] < 1 / 3 < straight["collision_rate_high"]
    assert (idle["collision_rate"], idle["mean_seconds"], idle["barn_score"]) == (0, None, 0)
    episodes = list(csv.DictReader(Path("out/episodes.csv").read_text().splitlines()))[:6]
    assert [float(episode["collided"]) for episode in episodes] == [0, 0, 1, 0, 0, 1]
    # Scenario 1 takes less than twice its optimal time of 1 s; scenario 2, over twice its 0.5 s.
    seconds = [float(episode["seconds"]) for episode in episodes]
    assert straight["barn_score"] == pytest.approx((1 + 0.5 / seconds[1] + 0.5 / seconds[4]) / 6)
    assert "BARN score" in Path("out/comparison.md").read_text()
    run = store.get_run("out")
    assert run.data.metrics["collision_rate/StraightDriver"] == pytest.approx(1 / 3)
    assert "test_data/scenarios.csv" in store.list_artifacts(run.info.run_id)
    with Image.open("out/pictures/side_by_side.gif") as animation:
        assert animation.n_frames == 21
        assert animation.width > 1.5 * animation.height
