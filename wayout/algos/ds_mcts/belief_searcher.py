"""`memory: belief`: the networks read a grid filter whose likelihood and prior are learned."""

from typing import cast

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, nn

from wayout.algos.ds_mcts.replay_buffer import SampleColumns
from wayout.algos.ds_mcts.searcher import TrainingSchedule
from wayout.algos.ds_mcts.settings import DSMCTSSettings
from wayout.algos.ds_mcts.source_searcher import SourceSearcher
from wayout.algos.estimation.source_belief import (
    READING_BINS,
    RING_COUNT,
    SourceBelief,
    digitize_readings,
)
from wayout.algos.estimation.source_grid import DISTANCE_BINS, get_source_grid
from wayout.algos.nn.networks import MLP
from wayout.algos.planning.mcts import Trees
from wayout.envs.source_seeking.env import SourceSeekingVectorEnv
from wayout.envs.source_seeking.motion import MotionModel

# A move shifts little mass between rings, so unscaled outputs would start out nearly constant.
RING_GAIN = 10.0


class RingScorer(MLP):
    """Predicts a value per ring, and scores each move by the mass that it shifts between rings.

    All headings share the weights, so the output [node, heading] is equivariant to them.
    """

    def __init__(self, settings: DSMCTSSettings) -> None:
        super().__init__([RING_COUNT, *settings.hidden, RING_COUNT])

    def forward(self, rings: Tensor, _priors: Tensor | None = None) -> Tensor:
        ring_values = super().forward(rings[:, 0])
        return RING_GAIN * torch.bmm(rings[:, 1:], ring_values[:, :, None])[:, :, 0]


class LikelihoodNetwork(MLP):
    """Maps [sample, (is occluded, distance bin)] to logits [sample, reading bin]."""

    def __init__(self) -> None:
        super().__init__([2, 64, 64, READING_BINS])

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(torch.stack((inputs[:, 0], 8 * inputs[:, 1] / DISTANCE_BINS - 3), 1))

    @torch.inference_mode()
    def compute_table(self) -> np.ndarray:
        """Returns the probabilities [is occluded, distance bin, reading bin]."""
        inputs = torch.cartesian_prod(torch.arange(2.0), torch.arange(float(DISTANCE_BINS)))
        return self.forward(inputs).softmax(1).view(2, DISTANCE_BINS, READING_BINS).numpy()


class PriorNetwork(MLP):
    """Maps [episode, candidate, feature] to the logits [episode, candidate] of the source."""

    def __init__(self) -> None:
        super().__init__([3, 24, 24, 1])

    def forward(self, features: Tensor) -> Tensor:
        return 4 * super().forward(features.flatten(0, 1)).view(features.shape[:2])


class BeliefSearcher(SourceSearcher[SourceBelief]):
    def __init__(self, settings: DSMCTSSettings, motion: MotionModel) -> None:
        super().__init__(settings, motion, SourceBelief(get_source_grid(motion, settings.places)))

    @staticmethod
    def build_networks(settings: DSMCTSSettings) -> dict[str, nn.Module]:
        return {
            "sap": RingScorer(settings),
            "rap": RingScorer(settings),
            "signal": LikelihoodNetwork(),
            "start": PriorNetwork(),
        }

    def set_networks(self, networks: nn.ModuleDict) -> None:
        super().set_networks(networks)
        self.memory.likelihoods = cast(LikelihoodNetwork, networks["signal"]).compute_table()
        self.memory.prior = self._predict_source_prior

    @torch.inference_mode()
    def _predict_source_prior(self, starts: np.ndarray) -> np.ndarray:
        features = torch.from_numpy(self._compute_prior_features(starts))
        return self.networks["start"].forward(features).softmax(1).numpy()

    def _compute_prior_features(self, starts: np.ndarray) -> np.ndarray:
        """Returns [start, candidate, (distance from the start, x, y)], scaled to a few units."""
        grid = self.memory.grid
        distances = 12 * grid.get_distances(starts)[..., None] / grid.diagonal - 4
        positions = 4 * grid.points / grid.motion.plan.cells.shape[::-1] - 2
        positions = np.broadcast_to(positions, (*distances.shape[:2], 2))
        return np.concatenate([distances, positions], 2, dtype=np.float32)

    def get_source_belief(self) -> tuple[np.ndarray, np.ndarray]:
        return self.memory.grid.points, self.memory.arrays["weights"][0]

    def _predict_rewards(self, rap_inputs: np.ndarray, priors: Tensor) -> np.ndarray:
        if self.settings.use_rap:
            return super()._predict_rewards(rap_inputs, priors)
        return rap_inputs[:, 1:] @ -self.memory.get_ring_distances().astype(np.float32)

    def generate_samples(
        self, trees: Trees, envs: VectorEnv, observations: np.ndarray, rng: np.random.Generator
    ) -> dict[str, SampleColumns]:
        """The source is rounded to its nearest candidate, so the networks learn that error too."""
        assert isinstance(envs, SourceSeekingVectorEnv)
        belief = self.memory
        grid, points = belief.grid, belief.arrays["points"]
        nearest = (grid.get_distances(envs.sources) + grid.get_detours(envs.sources)).argmin(1)
        distances = belief.motion.get_distance(points, grid.points[nearest])
        is_occluded = belief.motion.is_occluded(points, grid.points[nearest])
        inputs = np.column_stack([is_occluded, grid.digitize_distances(distances)])
        reading_bins = digitize_readings(belief.scale_readings(observations[:, 2]))
        is_first = belief.arrays["steps"] == 1
        return super().generate_samples(trees, envs, observations, rng) | {
            "signal": (inputs.astype(np.float32), reading_bins),
            "start": (points[is_first], nearest[is_first]),
        }

    def get_training_schedules(self) -> dict[str, TrainingSchedule]:
        lr = self.settings.belief_lr
        return super().get_training_schedules() | {
            "signal": TrainingSchedule(interval=256, batch_size=256, lr=lr, replay_ratio=16),
            "start": TrainingSchedule(interval=8, batch_size=8, lr=lr, replay_ratio=4),
        }

    def prepare_batch(self, network_name: str, columns: SampleColumns) -> SampleColumns:
        """The buffer stores start positions, which are far smaller than their features."""
        if network_name != "start":
            return columns
        starts, labels = columns
        return self._compute_prior_features(starts), labels
