"""The search tree of one DS-MCTS decision."""

import numpy as np
from matplotlib.collections import LineCollection

from wayout.algos.core.agent import FIRST_ENV_INDEX
from wayout.algos.ds_mcts.policy import SearchPolicy
from wayout.algos.ds_mcts.source_searcher import SourceSearcher
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.core.plot_context import PlotContext, get_base_env
from wayout.envs.core.plotting import (
    BLUE,
    ORANGE,
    configure_plan_axes,
    draw_cells,
    draw_trajectory,
    open_figure,
)
from wayout.envs.core.rendering import PALETTE
from wayout.envs.source_seeking.motion import HEADING_COUNT

PLOTTED_STEP = 7


def draw_search_tree(context: PlotContext[PlanSettings, SearchPolicy]) -> None:
    """Writes tree.png for the source task: the search at `PLOTTED_STEP` of the example episode."""
    policy, searcher = context.agent, context.agent.searcher
    if not isinstance(searcher, SourceSearcher):  # a plume tree's nodes are not positions alone
        return
    runner = context.make_runner(context.task, 1)
    base_env = get_base_env(runner)
    step = min(PLOTTED_STEP, int(context.records[context.example_index]["length"]) - 1)
    observations, _ = runner.envs.reset(seed=int(context.seeds[context.example_index]))
    plan, trajectory = base_env.plan, [base_env.get_poses()[0]]
    policy.reset()
    for _ in range(step):
        observations = runner.envs.step(policy.act_batch(observations, FIRST_ENV_INDEX))[0]
        trajectory.append(base_env.get_poses()[0])
    trees = policy.plan_step(observations)
    positions = plan.from_grid(searcher.get_node_positions(trees))
    nodes = np.arange(1, trees.node_counts[0])
    nodes = nodes[np.argsort(trees.node_visits[0, nodes])]
    parents, actions = trees.parents[0, nodes], trees.edge_from_parent[0, nodes]
    segments = list(np.stack([positions[parents], positions[nodes]], axis=1))
    line_widths = 0.5 * np.sqrt(trees.node_visits[0, nodes])

    with open_figure(context.output_directory / "tree.png", 12, 4.2) as figure:
        plan_axes, tree_axes, root_axes = figure.subplots(1, 3)
        draw_cells(plan_axes, plan, PALETTE[plan.cells])
        title = f"Step {step + 1}"
        if belief := searcher.get_source_belief():
            points, weights = belief
            x, y = plan.from_grid(points).T
            plan_axes.scatter(x, y, 40 * weights / weights.max(), ORANGE, linewidths=0)
            title += "; dots are the belief"
        plan_axes.add_collection(LineCollection(segments, color="0.4", lw=0.5))
        source = plan.from_grid(base_env.get_targets(0)[0])
        draw_trajectory(plan_axes, plan.from_grid(trajectory), source)
        configure_plan_axes(plan_axes, plan, f"{title}\n(the star is the hidden source)")

        edges = LineCollection(segments, array=trees.rewards[0, parents, actions], lw=line_widths)
        tree_axes.add_collection(edges)
        tree_axes.plot(*positions[0], "o", color=BLUE, markeredgecolor="white")
        tree_axes.set(aspect="equal", title=f"Tree: {len(nodes)} nodes, wider with more visits")
        tree_axes.yaxis.set_inverted(plan.origin is None)
        figure.colorbar(edges, ax=tree_axes, shrink=0.7, label="RAP's reward for the move")

        headings, visits = np.arange(HEADING_COUNT) * 45, trees.action_visits[0, 0]
        root_axes.bar(headings - 9, trees.priors[0, 0], 18, label="SAP's prior")
        root_axes.bar(headings + 9, visits / visits.sum(), 18, label="fraction of visits")
        title = f"Root: heading {headings[trees.get_best_actions()[0]]} is selected"
        root_axes.set(xticks=headings, xlabel="heading (degrees)", title=title)
        root_axes.margins(y=0.2)  # room for the legend
        root_axes.legend(loc="upper right")
