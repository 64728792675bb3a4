"""The coverage search, the learned routes and the detector's errors of a rescue agent."""

from typing import cast

import numpy as np
from matplotlib.collections import LineCollection

from wayout.algos.core.episode_metrics import TEST_SEEDS
from wayout.algos.rescue.data_generation import generate_labeled_images
from wayout.algos.rescue.detector import PERSON, compute_precision_and_recall
from wayout.algos.rescue.mission import MissionAgent
from wayout.algos.rescue.policy import RescuePolicy
from wayout.envs.core.plot_context import PlotContext, get_base_env
from wayout.envs.core.plotting import BLUE, open_figure, open_plan_figure
from wayout.envs.fire_rescue.config import FireSettings
from wayout.envs.fire_rescue.env import FireRescueVectorEnv

TEST_IMAGE_COUNT = 4096
ERROR_ROWS, ERROR_COLUMNS = 3, 8


def draw_coverage_search(context: PlotContext[FireSettings, MissionAgent]) -> None:
    """Writes search.png: the agent's trajectory in a building without a victim."""
    runner = context.make_runner(context.task.model_copy(update={"victim": "none"}), 1)
    envs, positions = get_base_env(runner), []
    runner.run_episodes(
        context.agent, np.zeros(1, int), lambda _: positions.append(envs.get_poses()[0, :2])
    )
    trajectory = np.array(positions[:-1])  # the last action is the report, not a move
    # Each step is offset to its right, so that opposite steps do not overlap.
    offsets = 0.12 * np.diff(trajectory, axis=0)[:, ::-1] * (-1, 1)
    midpoints = (trajectory[:-1] + trajectory[1:]) / 2 + offsets
    vertices = envs.plan.from_grid([trajectory[0], *midpoints, trajectory[-1]])
    segments = list(np.stack([vertices[:-1], vertices[1:]], axis=1))
    title = f"Search of an empty building: {len(trajectory) - 1:,} steps"
    with open_plan_figure(envs.plan, context.output_directory / "search.png", title) as axes:
        lines = LineCollection(segments, array=np.arange(len(segments)), lw=2, capstyle="round")
        axes.figure.colorbar(axes.add_collection(lines), ax=axes, shrink=0.6, label="step")


def draw_learned_routes(context: PlotContext[FireSettings, RescuePolicy]) -> None:
    """Writes learned_routes.png, if the policy has learned a route to every reachable cell."""
    envs, policy = _make_envs(context, 1), context.agent
    if not policy.has_all_routes(envs.entrance):
        return
    routes = [policy.get_route((row, column)) for row, column in np.argwhere(envs.is_reachable)]
    lines = [envs.plan.get_cell_centers(cells) for cells in routes]
    title = f"Learned routes from the exit to all {len(routes):,} reachable cells"
    path = context.output_directory / "learned_routes.png"
    with open_plan_figure(envs.plan, path, title) as axes:
        axes.add_collection(LineCollection(lines, color=BLUE, lw=1.2))


def draw_detector_errors(context: PlotContext[FireSettings, RescuePolicy]) -> None:
    """Writes detector.png: precision, recall and the first errors on rendered test images."""
    envs, policy = _make_envs(context, TEST_IMAGE_COUNT), context.agent
    graph, rng = policy.graph, np.random.default_rng(0)
    # A prediction or label is the distance to the person in cells, or 0 if there is none.
    predictions, labels, errors = [], [], []
    for _ in range(TEST_IMAGE_COUNT // envs.num_envs):
        images, batch_labels = generate_labeled_images(envs, graph, rng, TEST_SEEDS)
        predictions.append(policy.detector.predict_probabilities(images)[:, PERSON].argmax(1))
        labels.append(batch_labels[:, PERSON])
        for image, predicted, label in zip(images, predictions[-1], labels[-1], strict=True):
            if predicted != label and (
                0 < predicted <= graph.sight_range or 0 < label <= graph.sight_range
            ):
                errors.append((image.copy(), predicted, label))
    all_predictions, all_labels = np.concatenate(predictions), np.concatenate(labels)
    scores = compute_precision_and_recall(all_predictions, all_labels, graph.sight_range)
    cell_size, path = graph.plan.cell_size, context.output_directory / "detector.png"
    with open_figure(path, 1.45 * ERROR_COLUMNS, 1.75 * ERROR_ROWS + 0.5) as figure:
        for index, (image, *distances) in enumerate(errors[: ERROR_ROWS * ERROR_COLUMNS], start=1):
            axes = figure.add_subplot(ERROR_ROWS, ERROR_COLUMNS, index)
            axes.imshow(image, cmap="gray", vmin=0, vmax=255)
            texts = (f"{cells * cell_size:g} m" if cells else "nobody" for cells in distances)
            axes.set_title("predicted {}\nactual {}".format(*texts), fontsize=8)
            axes.set_axis_off()
        figure.suptitle(
            f"The detector's first errors on {len(all_labels):,} rendered test images, for a "
            f"person straight ahead within {graph.sight_range * cell_size:g} m: "
            + ", ".join(f"{name} {value:.1%}" for name, value in scores.items())
        )


def _make_envs(context: PlotContext[FireSettings, RescuePolicy], count: int) -> FireRescueVectorEnv:
    return cast(FireRescueVectorEnv, get_base_env(context.make_runner(context.task, count)))
