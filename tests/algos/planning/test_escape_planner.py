import gymnasium
import numpy as np
from plans import make_plan

from wayout.algos.baselines.registry import make_baseline
from wayout.algos.planning.escape_planner import EscapePlanner
from wayout.algos.planning.fire_model import FireModel
from wayout.envs.evacuation.plots import estimate_survival_by_cell
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.evaluator import Evaluator, make_episode_seeds

ENV_ID = "wayout/Evacuation-v0"


def test_deadline_is_set_by_bottleneck_of_best_path():
    envs = gymnasium.make_vec(
        ENV_ID, 1, map=make_plan("E...", ".##.", "...."), cell_size=0.5, fire={}
    )
    planner = EscapePlanner(FireModel(envs.settings, envs.plan))
    fire_arrivals = np.full((3, 4), 50.0)
    fire_arrivals[0, 1], fire_arrivals[1, 0] = 3, 20
    deadlines = planner.compute_forecast(
        planner.gather_open_cells(fire_arrivals)[:, None]
    ).deadlines[0, :, 0]
    # The cell that burns first has the earliest deadline; the detour gives the others more time.
    assert deadlines[planner.cell_indices[1, 1:-1]].tolist() == [50, 3, 13, 14]


def test_success_increases_with_planner_knowledge():
    evaluator, seeds = (
        Evaluator(load_spec("evacuation-spreading").task, 200),
        make_episode_seeds(0, 200),
    )
    names = ("astar", "replan", "bayes", "clairvoyant")
    results = (
        evaluator.run_episodes(make_baseline(name, evaluator.task_info), seeds) for name in names
    )
    success_counts = [sum(episode["success"] for episode in records) for records in results]
    assert success_counts == sorted(set(success_counts))


def test_slow_turning_robot_does_not_time_out():
    task = load_spec("evacuation-spreading", {"task.max_turn": 15, "task.fire.speed": 0.001}).task
    evaluator = Evaluator(task, 50)
    records = evaluator.run_episodes(
        make_baseline("clairvoyant", evaluator.task_info), make_episode_seeds(0, 50)
    )
    assert sum(record["timeout"] for record in records) <= 1


def test_survival_is_not_averaged_through_a_wall():
    is_open = make_plan("...#...#.").cells == 0
    starts, survived = np.array([[0, 0], [0, 2], [0, 4]]), np.array([0, 0, 1])
    survival_rates = estimate_survival_by_cell(is_open, starts, survived)[0]
    np.testing.assert_allclose(survival_rates[:6], [0, 0, 0, np.nan, 1, 1])
    assert np.isnan(survival_rates[-1])  # no episode started in that region
