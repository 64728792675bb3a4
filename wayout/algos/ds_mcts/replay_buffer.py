"""A ring buffer of supervised samples for each network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

type SampleColumns = Sequence[np.ndarray]
"""A network's inputs followed by its labels, each with one row per sample."""


class SearchSampleBatch(NamedTuple):
    """The result of one runner's rollout."""

    by_network: dict[str, SampleColumns]
    steps: int
    episodes: list[dict[str, float]]


class SearchReplayBuffer:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._columns: dict[str, list[np.ndarray]] = {}
        self.added_counts: dict[str, int] = {}
        """The number of samples added for each network, including overwritten ones."""

    def add(self, runner_index: int, batch: SearchSampleBatch) -> None:
        for name, columns in batch.by_network.items():
            added_count = self.added_counts.get(name, 0)
            self._write_rows(name, columns, added_count)
            self.added_counts[name] = added_count + len(columns[0])

    def _write_rows(self, network_name: str, columns: SampleColumns, first_row: int) -> None:
        if network_name not in self._columns:
            self._columns[network_name] = [
                np.zeros((self._capacity, *column.shape[1:]), column.dtype) for column in columns
            ]
        for buffer, column in zip(self._columns[network_name], columns, strict=True):
            buffer[(first_row + np.arange(len(column))) % self._capacity] = column

    def sample(self, network_name: str, batch_size: int, rng: np.random.Generator) -> SampleColumns:
        rows = rng.integers(min(self.added_counts[network_name], self._capacity), size=batch_size)
        return [buffer[rows] for buffer in self._columns[network_name]]

    def get_state(self) -> dict[str, Any]:
        columns = {
            name: {str(i): buffer[: self.added_counts[name]] for i, buffer in enumerate(buffers)}
            for name, buffers in self._columns.items()
        }
        return {"added": dict(self.added_counts), "columns": columns}

    def set_state(self, state: dict[str, Any]) -> None:
        self.added_counts = dict(state["added"])
        for name, columns in state["columns"].items():
            self._write_rows(name, list(columns.values()), 0)
