"""Measures Wayout and its peers alternately, for build/bench.json and docs/performance.md."""

import argparse
import json
import math
import multiprocessing
import os
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks import command_latency, scaling, time_to_quality
from benchmarks.runs import BUILD_DIRECTORY, SEEDS
from benchmarks.speed_rows import Row, build_rows
from benchmarks.tables import write_row
from benchmarks.time_to_quality import WAYOUT, QualityBenchmark

PAGE = "performance.md"
QUALITY_SEEDS, QUALITY_TARGET_RATIO = SEEDS[:3], 2
_create_executor = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
_executors: dict[str, ProcessPoolExecutor] = defaultdict(_create_executor)


def _run_in_new_process(measure: Callable[..., Any], *arguments: Any) -> Any:
    with _create_executor() as executor:
        return executor.submit(measure, *arguments).result()


def _format_number(value: float) -> str:
    if math.isinf(value):
        return "not reached"
    return f"{value:,.0f}" if value >= 20 else f"{value:.2f}".rstrip("0").rstrip(".")


def _make_entry(
    name: str, wayout_value: float, peer: float, peer_name: str, ratio: float, target: float
) -> dict:
    values = {
        "ours": wayout_value,
        "peer": peer,
        "peer_name": peer_name,
        "ratio": ratio,
        "target": target,
    }
    return {"name": name} | {
        key: None if value == math.inf else value for key, value in values.items()
    }


def run_row(name: str, row: Row) -> list[dict]:
    def run_measurement(implementation: str, measure: Callable[[], float]) -> float:
        if row.needs_new_process:
            return _run_in_new_process(measure)
        return _executors[implementation].submit(measure).result()

    measurements = {WAYOUT: row.measurement} | row.peers
    repetitions = [
        {
            implementation: run_measurement(implementation, measure)
            for implementation, measure in measurements.items()
        }
        for _ in range(row.repeats)
    ]
    medians = {
        implementation: median(repetition[implementation] for repetition in repetitions)
        for implementation in measurements
    }
    wayout_value, select_best = medians.pop(WAYOUT), min if row.lower_is_better else max
    peer_name = select_best(medians, key=medians.__getitem__) if medians else "the target"
    peer, target = (medians[peer_name], row.target) if medians else (row.target, 1)
    ratio = peer / max(wayout_value, 0.01) if row.lower_is_better else wayout_value / peer
    peers = "; ".join(
        f"{_format_number(value)} ({implementation})" for implementation, value in medians.items()
    )
    peer_cells = (peers, f"{_format_number(ratio)}x") if medians else ()
    write_row(PAGE, row.label, _format_number(wayout_value), *peer_cells)
    return [_make_entry(name, wayout_value, peer, peer_name, ratio, target)]


def run_quality_benchmark(name: str, benchmark: QualityBenchmark, max_seconds: float) -> list[dict]:
    """A peer times out once it is slower at every threshold than the best earlier peer's median."""
    medians, timeout, entries = {}, max_seconds, []
    for implementation in (WAYOUT, *benchmark.peers):
        repetitions = [
            _run_in_new_process(
                time_to_quality.measure_seconds, benchmark, implementation, seed, timeout
            )
            for seed in QUALITY_SEEDS
        ]
        print(name, implementation, np.round(repetitions, 1)[:, 0].tolist(), flush=True)
        medians[implementation] = np.median(repetitions, axis=0).T
        peer_medians = [seconds[:, 0] for peer, seconds in medians.items() if peer != WAYOUT]
        timeout = min(timeout, np.min(peer_medians, axis=0).max()) if peer_medians else timeout
    for index, (label, threshold) in enumerate(benchmark.thresholds.items()):
        best_peer = min(
            benchmark.peers, key=lambda implementation: medians[implementation][index, 0]
        )
        wayout_value = medians[WAYOUT][index, 0]
        peer, peer_process_seconds = medians[best_peer][index]
        command_seconds = median(
            time_to_quality.measure_command_seconds(benchmark, threshold, seed)
            for seed in QUALITY_SEEDS
        )
        ratio = min(peer, max_seconds) / wayout_value
        cells = [
            f"{_format_number(wayout_value)} ({_format_number(command_seconds)})",
            f"{_format_number(peer)} ({_format_number(peer_process_seconds)})",
        ]
        if math.isinf(peer):
            cells[1], best_peer = f"not in {max_seconds:g} s", ", ".join(benchmark.peers)
        write_row(PAGE, label, *cells, best_peer, f"{_format_number(ratio)}x")
        key = f"{name}-{list(threshold.values())[-1]:g}"
        entries.append(_make_entry(key, wayout_value, peer, best_peer, ratio, QUALITY_TARGET_RATIO))
    return entries


def run_command_latency() -> list[dict]:
    for label, time_command in command_latency.COMMANDS.items():
        write_row(
            PAGE,
            label,
            *(f"{median(time_command(scale) for _ in range(3)):.1f}" for scale in (1, 10)),
        )
    return []


def run_projection() -> list[dict]:
    for label, setup in scaling.SETUPS.items():
        scaling.write_projection(label, *_run_in_new_process(scaling.measure_costs, *setup))
    return []


def main() -> None:
    jobs = {name: partial(run_row, name, row) for name, row in build_rows().items()}
    jobs |= {"waits": run_command_latency, "projection": run_projection}
    parser = argparse.ArgumentParser(description=__doc__)
    row_names = [*jobs, *time_to_quality.BENCHMARK_NAMES]
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(row_names)}; by default all")
    parser.add_argument("--maps", type=Path, help="a directory with movingai/")
    parser.add_argument(
        "--race-seconds", type=float, default=600, help="timeout of one time-to-quality run"
    )
    options = parser.parse_args()
    if unknown := set(options.rows) - set(row_names):
        parser.error(f"no row is named {', '.join(unknown)}")
    benchmarks = time_to_quality.build_benchmarks(options.maps and options.maps.absolute())
    jobs |= {
        name: partial(run_quality_benchmark, name, benchmark, options.race_seconds)
        for name, benchmark in benchmarks.items()
    }
    os.environ["OMP_NUM_THREADS"] = "1"
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    path = BUILD_DIRECTORY / "bench.json"
    results = {row["name"]: row for row in json.loads(path.read_text())} if path.exists() else {}
    for name in options.rows or row_names:
        if name not in jobs:
            print(f"{name}: skipped, since it needs MAPS=DIRECTORY")
            continue
        results |= {entry["name"]: entry for entry in jobs[name]()}
        path.write_text(json.dumps(list(results.values()), indent=1))


if __name__ == "__main__":
    main()
