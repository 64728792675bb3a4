"""The navigation policies and the controllers on BARN, recorded crowds and buildings.

Each agent's episodes are cached in build/results/navigation. Delete a file to measure it again.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import fmean

import numpy as np

import wayout
from benchmarks.runs import BUILD_DIRECTORY, FIRE_SEEDS, train_run
from benchmarks.tables import format_range, write_row
from wayout.algos.nn.networks import use_torch_threads
from wayout.envs.core.factory import make_vector_env
from wayout.envs.navigation.onboard import layout
from wayout.platform.config.loader import load_spec
from wayout.platform.evaluation.agent_loader import open_agent_file
from wayout.platform.evaluation.command import make_agent
from wayout.platform.evaluation.evaluator import Evaluator, compute_metrics, make_test_seeds

type Records = list[dict[str, float]]

PAGE, RESULTS = "navigation.md", BUILD_DIRECTORY / "results"
SEEDS, JACKAL, TURTLEBOT = FIRE_SEEDS, "navigation", "navigation-turtlebot"
CROWDS = ("eth", "hotel", "zara01", "students03")
CONTROLLERS = ("pure-pursuit", "dwa", "mppi", "mppi-tracking")
AGENTS = ("policy", "untrained", *CONTROLLERS)
OPEN_EPISODE_COUNT, BUILDING_EPISODE_COUNT = 500, 200
# The other agents play the first of each building's episodes. A TurtleBot's are 7 times as long.
PEER_BUILDING_EPISODE_COUNTS = {JACKAL: 50, TURTLEBOT: 10}
LARGEST_BUILDING, LATENCY_CALL_COUNT = "buildings/w4-0.yaml", 3000


def get_sources(preset: str, agent: str) -> list[str]:
    """Returns the agent's baseline name or its runs, and trains those that are missing."""
    if agent in CONTROLLERS:
        return [agent]
    name, seeds, overrides = preset, list(SEEDS), []
    if agent == "untrained":  # it stops before the first update
        name, seeds = f"{preset}-untrained", seeds[:1]
        overrides = ["stop.steps=1024", "evaluation.episodes=1", "evaluation.final_episodes=1"]
    for seed in seeds:
        if not (RESULTS / f"{name}-{seed}" / "evaluation.json").exists():
            train_run(name, seed, preset, *overrides)
    return [str(RESULTS / f"{name}-{seed}") for seed in seeds]


def play(preset: str, source: str, key: str, path: Path, episodes: range) -> Records:
    """Plays the test episodes with these indices, with `path` as the value of `task.KEY`."""
    name = f"{preset} {Path(source).name} {path.parent.name} {path.stem} {episodes}.json"
    if not (cache_path := RESULTS / "navigation" / name).exists():
        spec = load_spec(preset, {f"task.{key}": path})
        seeds = make_test_seeds(spec.task, 0, episodes.stop)[episodes]
        with open_agent_file(source) as policy_path, use_torch_threads():
            agent = make_agent(source, policy_path, spec)
            records = Evaluator(spec.task, len(seeds)).run_episodes(agent, seeds)
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        cache_path.write_text(json.dumps(records))
    return json.loads(cache_path.read_text())


def measure_barn_and_crowds(agent: str, maps: Path) -> None:
    episodes, rows = range(OPEN_EPISODE_COUNT), []
    for source in get_sources(JACKAL, agent):
        records = play(JACKAL, source, "scenarios", maps / "barn/scenarios.csv", episodes)
        barn = compute_metrics(records)
        paths = [maps.parent / "pedestrians" / f"{crowd}.csv" for crowd in CROWDS]
        crowds = [compute_metrics(play(JACKAL, source, "pedestrians", p, episodes)) for p in paths]
        rates = [crowd["success_rate"] for crowd in crowds]
        failure_count = sum(1 - rate for rate in rates) * OPEN_EPISODE_COUNT
        key = "mean_angular_acceleration"
        rows.append([barn["success_rate"], barn["barn_score"], *rates, failure_count])
        rows[-1] += [barn[key], fmean(crowd[key] for crowd in crowds)]
    formats = ".1%", ".3f", *[".1%"] * len(CROWDS), ",.0f", ".2f", ".2f"
    write_row(PAGE, agent, *map(format_range, zip(*rows, strict=True), formats, strict=True))


def measure_buildings(preset: str, agent: str, maps: Path) -> None:
    """The policies of the training seeds take turns at each building's episodes."""
    sources = get_sources(preset, agent)
    count = BUILDING_EPISODE_COUNT if agent == "policy" else PEER_BUILDING_EPISODE_COUNTS[preset]
    buildings = []
    for path in [*sorted(maps.glob("buildings/*.yaml")), *maps.glob("ros/aws_hospital/*.yaml")]:
        records: Records = [{}] * count
        for index, source in enumerate(sources):
            episodes = range(index, count, len(sources))
            records[index :: len(sources)] = play(preset, source, "map", path, episodes)
        buildings.append(records)
    pooled = compute_metrics([record for records in buildings for record in records])
    shared_count = PEER_BUILDING_EPISODE_COUNTS[preset]
    shared = compute_metrics([record for records in buildings for record in records[:shared_count]])
    write_row(
        PAGE,
        f"{'Jackal' if preset == JACKAL else 'TurtleBot'}: {agent}",
        f"{pooled['episodes']:,}",
        f"{pooled['success_rate']:.1%}",
        f"{min(compute_metrics(records)['success_rate'] for records in buildings):.1%}",
        f"{pooled['collision_rate']:.1%}",
        f"{shared['mean_seconds']:.1f}" if shared["mean_seconds"] else "none",
        f"{shared['min_clearance']:.2f}",
        f"{shared['mean_angular_acceleration']:.2f}",
    )


def measure_latency(agent: str, maps: Path) -> None:
    """Times `compute_velocity` while it drives the simulated robot in the largest building."""
    path, durations = maps / LARGEST_BUILDING, []
    navigator = wayout.load_navigator(get_sources(JACKAL, agent)[0])
    task = load_spec(JACKAL, {"task.map": path}).task.for_split("test")
    envs, seed = make_vector_env(*task.get_env_arguments(), 1), 0
    while len(durations) < LATENCY_CALL_COUNT:
        observation, has_ended, seed = envs.reset(seed=seed)[0][0], False, seed + 1
        navigator.reset(envs.plan.from_grid(envs.get_targets(0)[0]), path)
        while not has_ended:
            *position, yaw = envs.get_poses()[0]
            pose = *envs.plan.from_grid(position), yaw + envs.plan.origin[2]
            angles = observation[layout.ANGLE_MIN : layout.MAX_RANGE].tolist()
            velocity = observation[layout.LINEAR : layout.GOAL_X]
            start_time = time.perf_counter()
            command = navigator.compute_velocity(
                observation[layout.RANGES :], *angles, pose, velocity
            )
            durations.append(1000 * (time.perf_counter() - start_time))
            observations, _, terminated, truncated, _ = envs.step(np.array([command]))
            observation, has_ended = observations[0], terminated[0] or truncated[0]
    cells = [f"{value:.2f}" for value in np.percentile(durations, [50, 99, 100])]
    write_row(PAGE, f"`compute_velocity`: {agent}", *cells)


def measure_step_rate(env_count: int = 256, step_count: int = 500) -> None:
    """Times the training task alone, with random actions, once its worlds are generated."""
    task = load_spec(JACKAL).task
    envs = make_vector_env(*task.get_env_arguments(), env_count)
    for seed in range(0, task.world_count, env_count):
        envs.reset(seed=seed)
    actions, start_time = (
        [envs.action_space.sample() for _ in range(step_count)],
        time.perf_counter(),
    )
    for action in actions:
        _, _, terminated, truncated, _ = envs.step(action)
        envs.reset(options={"reset_mask": terminated | truncated})
    rate = env_count * step_count / (time.perf_counter() - start_time)
    write_row(PAGE, "The training task alone", f"{rate:,.0f}")


def write_results(maps: Path, agents: tuple[str, ...] = AGENTS, table: str | None = None) -> None:
    for agent in agents:
        if table in (None, "crowds"):
            measure_barn_and_crowds(agent, maps)
        for preset in (JACKAL, TURTLEBOT):
            if table in (None, preset):
                measure_buildings(preset, agent, maps)
        if table in (None, "latency") and agent in ("policy", "dwa", "mppi"):
            measure_latency(agent, maps)
    if table in (None, "latency"):
        measure_step_rate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path, help="barn/, buildings/ and ros/, beside pedestrians/")
    parser.add_argument("agents", nargs="*", choices=AGENTS)
    parser.add_argument("--table", choices=("crowds", JACKAL, TURTLEBOT, "latency"))
    options = parser.parse_args()
    write_results(options.maps.absolute(), options.agents or AGENTS, options.table)


if __name__ == "__main__":
    main()
