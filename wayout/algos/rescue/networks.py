"""The networks and tables of a rescue policy."""

from torch import nn

from wayout.algos.core.preprocessing import ActionCodec, ObservationCodec
from wayout.algos.dqn import networks as dqn
from wayout.algos.nn.networks import NetworkRole
from wayout.algos.rescue.coverage_env import get_coverage_spaces
from wayout.algos.rescue.detector import Detector
from wayout.algos.rescue.routes import RouteTable, TransitionTable
from wayout.algos.rescue.settings import RescueSettings
from wayout.algos.rescue.visibility_graph import VisibilityGraph


def make_search_codecs(
    graph: VisibilityGraph, settings: RescueSettings
) -> tuple[ObservationCodec, ActionCodec]:
    observation_space, action_space = get_coverage_spaces(graph)
    return ObservationCodec(observation_space, settings), ActionCodec(action_space)


def build_networks(
    settings: RescueSettings, graph: VisibilityGraph, role: NetworkRole
) -> dict[str, nn.Module]:
    """Returns the networks that `role` needs, by their names in stored weights."""
    networks = dqn.build_networks(settings, *make_search_codecs(graph, settings), role)
    networks["moves"] = TransitionTable(len(graph.cells))
    if role != "runner":
        networks["detector"] = Detector(settings, graph.detector_range)
        networks["routes"] = RouteTable(len(graph.cells))
    return networks
