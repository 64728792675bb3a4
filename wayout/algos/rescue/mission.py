"""The control logic of a mission: search, detect, inspect and report."""

from typing import ClassVar

import numpy as np
from gymnasium import Space

from wayout.algos.core.agent import Agent
from wayout.algos.rescue.coverage_map import (
    EMPTY,
    FIRST_MOVE,
    NO_PATH,
    RESOLVED,
    SUSPECT,
    UNSEEN,
    UNSURE,
    CoverageMap,
)
from wayout.algos.rescue.detector import FIRE, PERSON, Detector
from wayout.algos.rescue.settings import RescueSettings
from wayout.algos.rescue.visibility_graph import NO_CELL, VisibilityGraph
from wayout.envs.fire_rescue.actions import MOVES, REPORT_EMPTY, VIEW_DIRECTIONS
from wayout.envs.maps.floor_plan import Cell

FIRE_THRESHOLD = 0.95


class MissionAgent(Agent):
    """Follows the path that `_select_paths` chooses until an unseen cell becomes visible.

    Inspecting a SUSPECT cell has priority. Before it reports an empty building, the agent inspects
    every cell from close range.
    """

    plot_functions: ClassVar[tuple[str, ...]] = ("wayout.algos.rescue.plots:draw_coverage_search",)
    settings: RescueSettings
    observation_space: Space

    def initialize(
        self, graph: VisibilityGraph, transitions: np.ndarray, detector: Detector
    ) -> None:
        self.graph, self.detector, self.coverage = graph, detector, CoverageMap(graph, transitions)
        self._is_following_path = np.zeros(1, bool)
        self.reset()

    def reset_envs(self, env_indices: np.ndarray) -> None:
        self.coverage.reset(env_indices)
        missing_count = len(self.coverage.states) - len(self._is_following_path)
        self._is_following_path = np.pad(self._is_following_path, (0, missing_count))
        self._is_following_path[env_indices] = False

    def _select_paths(self, env_indices: np.ndarray, paths: np.ndarray) -> np.ndarray:
        """Returns the index [env] of one of `paths` [env, path, field]."""
        raise NotImplementedError

    def act_batch(self, observations: dict[str, np.ndarray], env_indices: np.ndarray) -> np.ndarray:
        graph, coverage, poses = self.graph, self.coverage, self._get_poses(observations)
        visible = coverage.get_visible_cells(poses)
        states = coverage.states[env_indices[:, None, None], visible]
        is_unresolved = (visible != NO_CELL) & (states != RESOLVED)
        probabilities = np.zeros(visible.shape, np.float32)
        if (mask := is_unresolved.any(2)).any():
            predictions = self.detector.predict_probabilities(observations["looks"][mask])
            probabilities[mask] = predictions[:, PERSON, 1:]
        thresholds = (self.settings.doubt, self.settings.sure)
        reports, has_new_cells = coverage.update(env_indices, poses, probabilities, thresholds)

        paths = coverage.find_paths(env_indices, poses, UNSEEN)
        needs_path = has_new_cells | ~self._is_following_path[env_indices]
        selected = np.where(needs_path, self._select_paths(env_indices, paths), 0)
        moves = paths[np.arange(len(env_indices)), selected, FIRST_MOVE]
        inspection_moves = coverage.find_paths(env_indices, poses, SUSPECT)[:, 0, FIRST_MOVE]
        self._is_following_path[env_indices] = inspection_moves == NO_PATH
        moves = np.where(inspection_moves == NO_PATH, moves, inspection_moves)
        if (is_covered := moves == NO_PATH).any():
            paths = coverage.find_paths(env_indices[is_covered], poses[is_covered], EMPTY | UNSURE)
            moves[is_covered] = paths[:, 0, FIRST_MOVE]
        report_actions = REPORT_EMPTY + 1 + graph.cells[reports] @ (graph.plan.width, 1)
        return np.select(
            [reports != NO_CELL, moves == NO_PATH], [report_actions, REPORT_EMPTY], moves
        )

    def _get_poses(self, observations: dict[str, np.ndarray]) -> np.ndarray:
        cells, facings = self.graph.locate(observations["pose"]), observations["pose"][:, 2]
        if (cells == NO_CELL).any() or not np.isin(facings, range(len(MOVES))).all():
            raise ValueError("the pose is not a free cell's column and row, and a facing of 0 to 3")
        return np.column_stack([cells, facings])

    def detect_objects(
        self, observation: dict[str, np.ndarray]
    ) -> tuple[dict[Cell, Cell], dict[Cell, float]]:
        """Runs the detector on one observation, without changing the mission's state.

        Returns:
            Each burning cell with the cell from which it is seen, and each cell in close range
            whose probability of holding a person is above 0.5 with that probability.
        """
        index, facing = self._get_poses(self._make_single_batch(observation))[0]
        graph = self.graph
        fires, people = {}, {}
        predictions = self.detector.predict_probabilities(observation["looks"])
        for direction, probabilities in zip(VIEW_DIRECTIONS[facing], predictions, strict=True):
            line_length = graph.line_lengths[index, direction]
            for distance in range(1, min(line_length + 1, graph.sight_range) + 1):
                row, column = (graph.cells[index] + distance * MOVES[direction]).tolist()
                # A fire blocks the view, so it can only be at the end of a line of sight.
                if distance > line_length and probabilities[FIRE, distance] >= FIRE_THRESHOLD:
                    fires[row, column] = tuple(graph.cells[index].tolist())
                if (
                    distance <= min(line_length, graph.close_range)
                    and probabilities[PERSON, distance] > 0.5
                ):
                    people[row, column] = float(probabilities[PERSON, distance])
        return fires, {
            cell: probability
            for cell, probability in people.items()
            if self.coverage.is_searchable[graph.cell_indices[cell]]
        }

    def count_unseen_cells(self) -> int:
        """Counts the cells that appear free and are unreachable or unseen, in `act`'s episode."""
        is_seen = self.coverage.is_searchable & (self.coverage.states[0] != UNSEEN)
        return int((~is_seen & ~self.graph.is_exit).sum())
