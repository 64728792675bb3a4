"""The rows of the throughput and overhead tables in docs/performance.md."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from benchmarks import (
    command_latency,
    overheads,
    routes,
    scaling,
    search,
    sweeps,
    tasks,
    throughput,
)
from benchmarks.throughput import Workload, maximize_over_threads

type Measurement = Callable[[], float]
CNN_WORKLOAD = Workload(
    "dqn", 8, 32, rollout_steps=4, hidden=(100,), conv=((16, 5, 5), (32, 4, 2)), replay_size=20_000
)


@dataclass
class Row:
    """`target` goes into build/bench.json: a ratio to the best peer, or without peers a value."""

    label: str
    measurement: Measurement
    target: float
    peers: dict[str, Measurement] = field(default_factory=dict)
    lower_is_better: bool = False
    repeats: int = 3
    # True if it starts Ray or measures its own process.
    needs_new_process: bool = False


def _make_cost_row(label: str, measurement: Measurement, limit: float, repeats: int = 3) -> Row:
    return Row(label, measurement, limit, {}, True, repeats, needs_new_process=True)


def _build_training_rows() -> dict[str, Row]:
    rows = {}
    for algorithm, num_envs, batch_size in (
        ("dqn", 1, 64),
        ("dqn", 64, 256),
        ("ddpg", 1, 64),
        ("ddpg", 64, 256),
    ):
        label = f"{algorithm.upper()} env steps/s, {num_envs} env{'s' * (num_envs > 1)}"
        for suffix, label_suffix, rollout_steps in (
            ("", "", 1),
            ("-rounds", ", 32-step rollouts", 32),
        ):
            workload = Workload(algorithm, num_envs, batch_size, rollout_steps)
            sb3 = partial(maximize_over_threads, partial(throughput.measure_peer, "SB3"), workload)
            peers = {"SB3": sb3, "SBX": partial(throughput.measure_peer, "SBX", workload)}
            measurement = partial(maximize_over_threads, throughput.measure_wayout, workload)
            rows[f"{algorithm}-{num_envs}{suffix}"] = Row(
                label + label_suffix, measurement, 2, peers
            )
        if algorithm == "dqn":
            rllib_peers = {"stock RLlib": partial(throughput.measure_rllib, workload)}
            measurement = partial(throughput.measure_wayout, workload)
            rows[f"rllib-{num_envs}"] = Row(f"{label}, against RLlib", measurement, 20, rllib_peers)
    sb3 = partial(maximize_over_threads, partial(throughput.measure_peer, "SB3"), CNN_WORKLOAD)
    measurement = partial(maximize_over_threads, throughput.measure_wayout, CNN_WORKLOAD)
    return rows | {"cnn": Row("CNN DQN env steps/s", measurement, 1.2, {"SB3": sb3})}


def build_rows() -> dict[str, Row]:
    rows = _build_training_rows()
    for tree_count, target in ((256, 5), (1, 2)):
        label = f"Search decisions/s, {tree_count} tree{'s' * (tree_count > 1)}"
        peers = {"mctx": partial(search.measure_mctx, tree_count)}
        rows[f"search-{tree_count}"] = Row(
            label, partial(search.measure_wayout, tree_count), target, peers
        )
    one_runner, two_runners = (
        partial(scaling.measure_search_sampling, runners) for runners in (1, 2)
    )
    single, batched = (
        partial(measure, tasks.EVACUATION_ID)
        for measure in (tasks.measure_single_env, tasks.measure_vector_env)
    )
    frames = partial(tasks.measure_vector_env, "wayout/FireRescue-v0", 64)
    first_step = overheads.measure_first_step_seconds
    return rows | {
        "sweep": Row(
            "Seconds for a 16-trial sweep",
            sweeps.measure_wayout,
            2,
            {"Optuna, SB3, MLflow": sweeps.measure_optuna_sb3_baseline},
            True,
        ),
        "sensor-1": Row(
            "Evacuation steps/s, 1 env", single, 20, {"ir-sim": partial(tasks.measure_ir_sim, 1)}
        ),
        "sensor-1024": Row(
            "Evacuation steps/s, 1,024 envs", batched, 500, {"ir-sim": tasks.measure_best_ir_sim}
        ),
        "routes": Row(
            "Routes/s in a 512 x 512 maze",
            routes.measure_wayout,
            2,
            {"SciPy": routes.measure_scipy},
        ),
        "runners": Row(
            "DS-MCTS sampling steps/s, 2 runners",
            two_runners,
            1.7,
            {"1 runner": one_runner},
            needs_new_process=True,
        ),
        "maze": Row(
            "Maze steps/s, 1,024 envs", partial(tasks.measure_vector_env, "wayout/Maze-v0"), 2e6
        ),
        "frames": Row("Camera frames/s", frames, 20_000),
        "act": _make_cost_row(
            "Microseconds per action of an MLP policy", overheads.measure_act_microseconds, 200
        ),
        "load": _make_cost_row(
            "Seconds to load a 4000 x 4000 ROS map", overheads.measure_map_load_seconds, 3
        ),
        "help": _make_cost_row("Seconds for `wayout --help`", command_latency.time_help, 0.3),
        "start": _make_cost_row("Seconds to the first step", partial(first_step, 0), 8),
        "start-remote": _make_cost_row(
            "Seconds to the first step, remote runner", partial(first_step, 1), 12
        ),
        "overhead": _make_cost_row(
            "Percent of a run that is not training", overheads.measure_overhead_percent, 10, 1
        ),
        "trial": _make_cost_row(
            "Seconds per additional trial", overheads.measure_trial_overhead_seconds, 2, 1
        ),
        "memory": _make_cost_row("Demo's peak memory, GB", overheads.measure_demo_memory, 3, 1),
        "replay": _make_cost_row(
            "`fire-paper`'s full replay, GB", overheads.measure_replay_memory, 2.2, 1
        ),
        "long-run": _make_cost_row(
            "Percent of memory growth, 20-minute run", overheads.measure_run_memory_growth, 5, 1
        ),
        "long-sweep": _make_cost_row(
            "Percent of memory growth, 100-trial sweep", overheads.measure_sweep_memory_growth, 5, 1
        ),
    }
