"""The learning curves of a run."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from wayout.algos.core.episode_metrics import MOTION_METRICS
from wayout.envs.core.plotting import open_figure
from wayout.platform.storage.metrics_log import MetricsRow, group_by_metric

REWARD_METRICS = ("mean_return", "episode_length", "success_rate", "spl", *MOTION_METRICS)
ACRONYMS = ("spl", "q", "sap", "rap")
PREFIX_LABELS = {"train": "training, while exploring", "eval": "evaluation, greedy"}
# Curves with fewer points than this have a marker at each.
MARKER_THRESHOLD = 30


def configure_step_axes(axes: Axes, title: str) -> None:
    """Sets up axes with env steps along x. `title` may contain metric names."""
    words = (word.upper() if word in ACRONYMS else word for word in title.replace("_", " ").split())
    axes.set(title=" ".join(words), xlabel="env steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.locator_params(axis="x", nbins=5)
    axes.grid(True)


def draw_curves(rows: list[MetricsRow], directory: Path) -> None:
    """Writes losses.png, rewards.png and episodes.png from a run's metrics log."""
    series = group_by_metric(rows)

    def draw_series(axes: Axes, name: str, label: str | None = None) -> None:
        steps, values = series.get(name, ([], []))
        axes.plot(steps, values, marker="." if len(steps) < MARKER_THRESHOLD else "", label=label)

    if names := [name for name in series if name.endswith(("_loss", "/mean_q"))]:
        with open_figure(directory / "losses.png", 3.6 * len(names), 3) as figure:
            for index, name in enumerate(names, start=1):
                axes = figure.add_subplot(1, len(names), index)
                draw_series(axes, name)
                configure_step_axes(axes, name.removeprefix("train/"))
    if names := [name for name in REWARD_METRICS if f"eval/{name}" in series]:
        row_count = (len(names) + 1) // 2
        with open_figure(directory / "rewards.png", 8, 2.7 * row_count + 0.3) as figure:
            for index, name in enumerate(names, start=1):
                axes = figure.add_subplot(row_count, 2, index)
                for prefix, label in PREFIX_LABELS.items():
                    draw_series(axes, f"{prefix}/{name}", label)
                configure_step_axes(axes, name)
            figure.legend(handles=axes.lines, loc="outside lower center", ncols=2)
    _draw_episode_curves([row["metrics"] for row in rows], directory / "episodes.png")


def _draw_episode_curves(rows: list[dict[str, float]], path: Path) -> None:
    """Plots against episodes, as the papers do. Each point is the mean of one report interval."""
    titles = {
        "train/episode_length": "steps per episode",
        "train/mean_return": "reward per episode",
    }
    # The log omits a value that is not finite, or whose step a resumed run has already logged.
    rows = [row for row in rows if row.keys() >= {"train/episodes", *titles}]
    episode_counts = [row["train/episodes"] for row in rows]
    with open_figure(path, 8, 3) as figure:
        for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
            axes.plot(episode_counts, [row[name] for row in rows], ".-", lw=1, markersize=3)
            axes.set(title=f"{title}, in training", xlabel="episodes")
            axes.grid(True)
