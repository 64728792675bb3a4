"""The `infotaxis` baseline of the plume task."""

import numba
import numpy as np
from scipy.special import entr

from wayout.algos.baselines.base import MemoryBaseline
from wayout.algos.estimation.plume_belief import PlumeBelief
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.plume.config import PlumeSettings

TIE_TOLERANCE = 1e-10


class InfotaxisAgent(MemoryBaseline[PlumeBelief]):
    """Takes the move that minimizes the belief's expected entropy (Vergassola et al., 2007).

    The expected decrease is the mutual information between the source's position and the move's
    outcome: either the source is found, or some number of hits is observed.
    """

    inputs_description = "its observations and the plume's law"

    def __init__(self, task_info: TaskInfo) -> None:
        super().__init__(task_info, PlumeBelief(task_info.get_settings(PlumeSettings)))
        likelihoods = self.memory.hit_probabilities
        self._tables = np.concatenate([likelihoods, entr(likelihoods).sum(0, keepdims=True)])

    def _select_actions(self, env_indices: np.ndarray) -> np.ndarray:
        arrays, (rows, columns) = self.memory.arrays, self.memory.get_next_cells(env_indices)
        means = _compute_expectations(arrays["weights"], env_indices, rows, columns, self._tables)
        find_probabilities = arrays["weights"][env_indices[:, None], rows, columns]
        gains = entr(find_probabilities) + entr(means[..., :-1]).sum(2) - means[..., -1]
        gains[(np.stack([rows, columns], 2) == arrays["cell"][env_indices, None]).all(2)] = -1
        return (gains > gains.max(1, keepdims=True) - TIE_TOLERANCE).argmax(1)


@numba.njit(cache=True, fastmath=True)
def _compute_expectations(
    weights: np.ndarray,
    env_indices: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    tables: np.ndarray,
) -> np.ndarray:
    """Returns the expectation of each table under the belief, as [env, move, table].

    A table is indexed by the source's offset from the cell at which the move ends.
    """
    size, means = weights.shape[1], np.empty((*rows.shape, len(tables)))
    for index, move, table in np.ndindex(means.shape):
        top, left, total = size - 1 - rows[index, move], size - 1 - columns[index, move], 0.0
        for y in range(size):
            weight_row, table_row = weights[env_indices[index], y], tables[table, top + y, left:]
            for x in range(size):
                total += weight_row[x] * table_row[x]
        means[index, move, table] = total
    return means
