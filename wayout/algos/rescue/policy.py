"""A trained rescue policy: its detector, its search and its routes. It needs no Ray."""

from typing import Any, Self, cast

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from wayout.algos.core.onnx_graphs import GraphModule, OnnxGraph
from wayout.algos.core.policy import SavedPolicy, deserialize_plan, serialize_plan
from wayout.algos.nn.networks import PolicyNetwork, get_weights, restore_networks
from wayout.algos.rescue.detector import Detector
from wayout.algos.rescue.mission import MissionAgent
from wayout.algos.rescue.mission_log import MissionLog
from wayout.algos.rescue.networks import build_networks, make_search_codecs
from wayout.algos.rescue.routes import RouteTable, TransitionTable, find_untried_moves
from wayout.algos.rescue.settings import CROP, RescueSettings
from wayout.algos.rescue.visibility_graph import NO_CELL, VisibilityGraph
from wayout.common.errors import InputError
from wayout.envs.core.config import TaskSettings
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.fire_rescue.actions import MOVES
from wayout.envs.fire_rescue.config import FireSettings
from wayout.envs.maps.floor_plan import Cell, FloorPlan

ONNX_NOTE = (
    "This file holds only the detector. For each image (`look`), `person` and `fire` give the "
    "probability of none, followed by those of one at 1, 2, ... cells straight ahead. To search, "
    "use wayout.load_policy."
)


class RescuePolicy(SavedPolicy[RescueSettings], MissionAgent):
    plot_functions = (
        *MissionAgent.plot_functions,
        "wayout.algos.rescue.plots:draw_learned_routes",
        "wayout.algos.rescue.plots:draw_detector_errors",
    )
    inputs_description = (
        "its observations, the plan as it looks, and the moves that it tried in training"
    )

    def __init__(
        self,
        settings: RescueSettings,
        observation_space: Space,
        action_space: Space,
        weights: dict[str, np.ndarray],
        graph: VisibilityGraph,
    ) -> None:
        super().__init__(settings, observation_space, action_space)
        self._feature_codec, _ = make_search_codecs(graph, settings)
        networks = restore_networks(lambda: build_networks(settings, graph, "policy"), weights)
        self._networks, self._q_network = networks, cast(PolicyNetwork, networks["policy"])
        self._transitions = cast(TransitionTable, networks["moves"])
        self._routes = cast(RouteTable, networks["routes"])
        self.initialize(graph, self._transitions.to_numpy(), cast(Detector, networks["detector"]))

    def set_task_info(self, task_info: TaskInfo) -> None:
        """Raises InputError if the plan contradicts the learned routes.

        It stores nothing from `task_info`, whose plan includes the hidden walls.
        """
        task_info.check_observation_layout("rescue")
        graph, plan = self.graph, task_info.get_plan()
        if not np.array_equal(VisibilityGraph(plan, 1).plan.cells, graph.plan.cells):
            raise InputError("it knows only the plan that it was trained on")
        entrance, is_reachable = task_info.get_settings(FireSettings).find_entrance(plan)
        is_learned = self.coverage.is_searchable
        differs = (is_learned != is_reachable[tuple(graph.cells.T)]) & ~graph.is_exit
        if (differs & (is_learned | self.has_all_routes(entrance))).any():
            raise InputError("it learned its routes with another radius, or other hidden walls")

    def _select_paths(self, env_indices: np.ndarray, paths: np.ndarray) -> np.ndarray:
        features = self.coverage.compute_features(env_indices, paths)
        return self._q_network.act(self._feature_codec.encode(features))[:, 0]

    def has_all_routes(self, entrance: Cell) -> bool:
        """Whether every move reachable from `entrance` was tried, and the routes have converged."""
        start = self.graph.cell_indices[entrance]
        untried_moves = find_untried_moves(self._transitions.to_numpy(), start)
        return not len(untried_moves) and bool(self._routes.is_settled)

    def start_mission(self, plan: FloorPlan, entrance: Cell) -> MissionLog:
        """Starts an episode of `wayout rescue`. Raises InputError unless every route is learned."""
        if not self.has_all_routes(entrance):
            raise InputError("has not yet learned every route; extend it with `wayout resume`")
        return MissionLog(self, plan)

    def get_route(self, cell: Cell | np.ndarray) -> np.ndarray:
        """Returns the learned route [step, (row, column)] from the nearest exit to `cell`."""
        exits, goal = np.flatnonzero(self.graph.is_exit), self.graph.cell_indices[cell[0], cell[1]]
        return self.graph.cells[self._routes.get_route(self._transitions, exits, goal)]

    def get_route_to_fire(self, cells: np.ndarray, viewpoint: Cell) -> np.ndarray:
        """Returns the shortest route to a neighbour of the burning `cells` [cell, (row, column)],
        or to `viewpoint` if no neighbour is reachable."""
        graph = self.graph
        neighbors = graph.get_cell_indices(cells[:, None] + MOVES).ravel()
        is_reachable = (self.coverage.is_searchable | graph.is_exit)[neighbors]
        goals = graph.cells[neighbors[(neighbors != NO_CELL) & is_reachable]]
        return min(map(self.get_route, goals if len(goals) else [viewpoint]), key=len)

    def get_weights(self) -> dict[str, np.ndarray]:
        return get_weights(self._networks)

    def get_onnx_graph(self, task: TaskSettings) -> OnnxGraph:
        def detect(images: Tensor) -> tuple[Tensor, ...]:
            return self.detector.forward(images[:, *CROP]).softmax(2).unbind(1)

        images_space = cast(spaces.Box, cast(spaces.Dict, self.observation_space)["looks"])
        inputs = {"look": torch.zeros((1, *images_space.shape[1:]), dtype=torch.uint8)}
        module = GraphModule(self.detector, detect)
        return OnnxGraph(module, inputs, ["person", "fire"], {"note": ONNX_NOTE})

    def get_state(self) -> dict[str, Any]:
        plan, sight_range = serialize_plan(self.graph.plan), self.graph.sight_range
        return super().get_state() | {"plan": plan, "sight": sight_range}

    @classmethod
    def from_state(cls, settings: RescueSettings, state: dict[str, Any], *_: Any) -> Self:
        graph = VisibilityGraph(deserialize_plan(state["plan"]), state["sight"])
        return super().from_state(settings, state, graph)
