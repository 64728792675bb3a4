"""The convolutional network that detects a person and a fire in a camera image."""

import numpy as np
import torch
from torch import Tensor

from wayout.algos.nn.networks import MLP, Convolutions
from wayout.algos.rescue.settings import CROP, CROP_SHAPE, RescueSettings

PERSON, FIRE = range(2)
INFERENCE_BATCH_SIZE = 32  # keeps the activations in the CPU cache


def crop_images(images: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(images[:, CROP[0], CROP[1]])


class Detector(MLP):
    """Classifies the distance in cells, along the optical axis, to a person and to a fire.

    The classes are 0 for none, and 1 to `max_distance`.
    """

    def __init__(self, settings: RescueSettings, max_distance: int) -> None:
        convolutions = Convolutions((1, *CROP_SHAPE), settings.detector_conv)
        super().__init__([convolutions.size, settings.detector_hidden, 2 * (max_distance + 1)])
        self.convolutions, self._max_distance = convolutions, max_distance

    def forward(self, crops: Tensor) -> Tensor:
        """Returns logits [image, (person, fire), distance]."""
        pixels = crops.flatten(1).float()
        # Normalization removes the brightness and contrast changes of lighting and smoke.
        pixels = torch.layer_norm(pixels, [int(pixels.shape[1])], eps=1.0)
        logits = super().forward(self.convolutions.forward(pixels))
        return logits.view(-1, 2, self._max_distance + 1)

    @torch.inference_mode()
    def predict_probabilities(self, images: np.ndarray) -> np.ndarray:
        """Maps uncropped `images` [image, height, width] to [image, (person, fire), distance]."""
        batches = torch.from_numpy(crop_images(images)).split(INFERENCE_BATCH_SIZE)
        return torch.cat([self.forward(batch) for batch in batches]).softmax(2).numpy()


def compute_precision_and_recall(
    predictions: np.ndarray, labels: np.ndarray, sight_range: int
) -> dict[str, float]:
    """Scores distance classes from 1 to `sight_range`. Only the exact class is a true positive."""
    is_predicted, is_present = (
        (distances > 0) & (distances <= sight_range) for distances in (predictions, labels)
    )
    masks = {"precision": is_predicted, "recall": is_present}
    return {
        name: float((predictions == labels)[mask].mean())
        for name, mask in masks.items()
        if mask.any()
    }
