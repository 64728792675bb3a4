import pytest
import torch
from gymnasium import spaces

from wayout.algos.core.onnx_graphs import build_action_graph
from wayout.algos.core.preprocessing import ActionCodec, ObservationCodec
from wayout.envs.maze.config import MazeSettings


@pytest.mark.parametrize("start", [0, 1, -2])
def test_one_hot_input_selects_the_same_index_for_any_start(start):
    codecs = (
        ObservationCodec(spaces.Discrete(4, start=start), None),
        ActionCodec(spaces.Discrete(4)),
    )
    identity = torch.nn.Identity()
    graph = build_action_graph(identity, identity, *codecs, MazeSettings())
    assert graph.module(torch.eye(4)).tolist() == [0, 1, 2, 3]
