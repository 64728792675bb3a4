import math

from wayout.platform.plots.curves import draw_curves
from wayout.platform.storage.metrics_log import MetricsLog, prefix_metrics, read_metrics_rows


def test_curves_are_drawn_from_rows_that_lack_a_metric(tmp_path):
    episode = prefix_metrics("train", {"episodes": 1, "episode_length": 5, "mean_return": -5})
    log = MetricsLog(tmp_path)
    log.append(10, episode)
    log.append(30, {"train/episodes": 1})
    resumed_log = MetricsLog(tmp_path)
    (repeated_row,) = resumed_log.append(20, episode)
    (infinite_row,) = resumed_log.append(40, episode | {"train/mean_return": -math.inf})
    assert "train/episodes" not in repeated_row["metrics"]
    assert "train/mean_return" not in infinite_row["metrics"]
    draw_curves(read_metrics_rows(tmp_path), tmp_path)
    assert (tmp_path / "episodes.png").is_file()
