"""Shortest routes, learned from the transitions that the robot has sampled.

The parameter names `ends`, `steps` and `is_settled` are keys in stored weights.
"""

import numpy as np
import torch
from torch import nn

from wayout.envs.fire_rescue.actions import MOVES

UNTRIED = -1
UNREACHED_STEPS = 2**14  # more steps than a mission's plan has free cells
SWEEPS_PER_UPDATE = 16


def _create_table(shape: tuple[int, ...], value: int) -> nn.Parameter:
    return nn.Parameter(torch.full(shape, value, dtype=torch.int16), requires_grad=False)


class TransitionTable(nn.Module):
    """The next cell by [cell, move], or UNTRIED. A blocked or fatal move is a self-loop."""

    def __init__(self, cell_count: int) -> None:
        super().__init__()
        self.ends = _create_table((cell_count, len(MOVES)), UNTRIED)

    def add_samples(self, samples: np.ndarray) -> None:
        """Records `samples` [sample, (cell, move, next cell)]."""
        cells, moves, next_cells = torch.from_numpy(samples).to(self.ends.device).T
        self.ends[cells, moves] = next_cells.short()

    def to_numpy(self) -> np.ndarray:
        return self.ends.cpu().numpy().astype(np.int64)


def find_untried_moves(transitions: np.ndarray, entrance: int) -> np.ndarray:
    """Returns the untried pairs [pair, (cell, move)] of the cells that have been reached."""
    is_reached = np.isin(np.arange(len(transitions)), np.append(transitions, entrance))
    return np.argwhere((transitions == UNTRIED) & is_reached[:, None])


def fill_untried_moves(transitions: np.ndarray) -> np.ndarray:
    """Returns `transitions` with self-loops for UNTRIED."""
    return np.where(transitions == UNTRIED, np.arange(len(transitions))[:, None], transitions)


class RouteTable(nn.Module):
    """Goal-conditioned tabular Q-learning, in which each transition updates every goal.

    Moves are deterministic, so the learning rate is 1: a move costs 1 more than its next cell.
    """

    def __init__(self, cell_count: int) -> None:
        super().__init__()
        self.steps = _create_table((cell_count, cell_count), UNREACHED_STEPS)
        """[cell, goal]: the length of the shortest known route."""
        self.steps.fill_diagonal_(0)
        self.is_settled = _create_table((1,), False)
        """Whether `steps` has converged on the known transitions."""

    def update(self, table: TransitionTable, has_new_moves: bool) -> None:
        """Runs up to SWEEPS_PER_UPDATE Bellman sweeps over all transitions of `table`."""
        if has_new_moves:
            self.is_settled[0] = False
        transitions = torch.from_numpy(fill_untried_moves(table.to_numpy())).to(self.steps.device)
        for _ in range(0 if self.is_settled else SWEEPS_PER_UPDATE):
            previous = self.steps.clone()
            for move in range(len(MOVES)):
                torch.minimum(self.steps, self.steps[transitions[:, move]].add_(1), out=self.steps)
            if torch.equal(previous, self.steps):
                self.is_settled[0] = True
                break

    def get_route(self, table: TransitionTable, starts: np.ndarray, goal: int) -> list[int]:
        """Returns cell indices from the nearest of `starts` to `goal`. Ties keep the heading."""
        steps, transitions = self.steps[:, goal].numpy(), fill_untried_moves(table.to_numpy())
        cells, move = [int(starts[steps[starts].argmin()])], 0
        for remaining in range(steps[cells[0]] - 1, -1, -1):
            if steps[transitions[cells[-1], move]] != remaining:
                move = steps[transitions[cells[-1]]].argmin()
            cells.append(int(transitions[cells[-1], move]))
        return cells
