"""A run's metrics as JSON Lines, from which curves are plotted and MLflow is backfilled."""

import json
import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

METRICS_FILE = "metrics.jsonl"

MetricsRow = dict[str, Any]
"""`step`, `time` in milliseconds, and `metrics` by name."""


def make_metrics_row(step: int, metrics: dict[str, float]) -> MetricsRow:
    return {"step": step, "time": int(time.time() * 1000), "metrics": metrics}


def prefix_metrics(prefix: str, metrics: dict[str, Any]) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in metrics.items() if value is not None}


def read_metrics_rows(directory: Path) -> list[MetricsRow]:
    path, rows = directory / METRICS_FILE, []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError):  # a kill can truncate a line
            match json.loads(line):
                case {"step": int(), "time": int(), "metrics": dict()} as row:
                    rows.append(row)
    return rows


def group_by_metric(rows: list[MetricsRow]) -> dict[str, tuple[list[int], list[float]]]:
    """Returns the steps and values of each metric."""
    by_name: dict[str, tuple[list[int], list[float]]] = {}
    for row in rows:
        for name, value in row["metrics"].items():
            steps, values = by_name.setdefault(name, ([], []))
            steps.append(row["step"])
            values.append(value)
    return by_name


class MetricsLog:
    def __init__(self, directory: Path) -> None:
        self._path = directory / METRICS_FILE
        rows = read_metrics_rows(directory)
        self._last_steps = {name: row["step"] for row in rows for name in row["metrics"]}
        content = self._path.read_bytes() if self._path.exists() else b""
        self._separator = "\n" if content and not content.endswith(b"\n") else ""

    def append(self, step: int, metrics: dict[str, float]) -> list[MetricsRow]:
        """Returns the appended rows, of which there are none for a step that a resumed run repeats.

        NaN and infinite values are left out, since JSON has no form for them.
        """
        new_metrics = {
            name: value
            for name, value in metrics.items()
            if step > self._last_steps.get(name, -1) and math.isfinite(value)
        }
        if not new_metrics:
            return []
        row = make_metrics_row(step, new_metrics)
        with self._path.open("a") as file:
            file.write(f"{self._separator}{json.dumps(row)}\n")
        self._separator = ""
        self._last_steps |= dict.fromkeys(new_metrics, step)
        return [row]
