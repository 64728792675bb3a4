"""`memory: window`, the paper's variant: the networks read the last steps of the episode."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from wayout.algos.ds_mcts.settings import DSMCTSSettings
from wayout.algos.ds_mcts.source_searcher import SourceSearcher
from wayout.algos.estimation.observation_history import (
    RAP_FEATURE_COUNT,
    SAP_FEATURE_COUNT,
    ObservationHistory,
)
from wayout.algos.nn.networks import MLP
from wayout.envs.source_seeking.motion import HEADING_COUNT, MotionModel


class SequenceSAP(nn.Module):
    """A ReLU embedding and two LSTM layers: [node, step, feature] to logits [node, heading]."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(SAP_FEATURE_COUNT, size)
        self.lstm = nn.LSTM(size, size, num_layers=2, batch_first=True)
        self.head = nn.Linear(size, HEADING_COUNT)

    def forward(self, windows: Tensor) -> Tensor:
        # cuDNN needs the weights in a buffer of its own layout, which conflicts with Adam's flat
        # parameter vector, and accesses their storage in a way that TracedFunction cannot record.
        with torch.backends.cudnn.flags(enabled=False) if windows.is_cuda else nullcontext():
            return self.head(self.lstm(self.embedding(windows).relu())[0][:, -1])


class WindowRAP(nn.Module):
    """An MLP from each child's window and the parent's priors to rewards [node, heading]."""

    def __init__(self, settings: DSMCTSSettings) -> None:
        super().__init__()
        input_size = settings.window * RAP_FEATURE_COUNT + HEADING_COUNT
        self.layers = MLP([input_size, *settings.hidden, 1])

    def forward(self, windows: Tensor, priors: Tensor) -> Tensor:
        inputs = torch.cat((windows, priors[:, None].expand(-1, HEADING_COUNT, -1)), 2)
        return self.layers.forward(inputs.flatten(0, 1)).view(-1, HEADING_COUNT)


class WindowSearcher(SourceSearcher[ObservationHistory]):
    def __init__(self, settings: DSMCTSSettings, motion: MotionModel) -> None:
        super().__init__(settings, motion, ObservationHistory(motion, settings.window))

    @staticmethod
    def build_networks(settings: DSMCTSSettings) -> dict[str, nn.Module]:
        return {"sap": SequenceSAP(settings.lstm_size), "rap": WindowRAP(settings)}
