"""The DQN learner of the search, extended to train the detector and the route table."""

from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from wayout.algos.dqn.learner import DQNLearner
from wayout.algos.nn.adam import Adam
from wayout.algos.nn.update_compilation import TracedFunction
from wayout.algos.rescue.detector import PERSON, compute_precision_and_recall
from wayout.algos.rescue.env_runner import RescueSampleBatch
from wayout.algos.rescue.routes import UNREACHED_STEPS
from wayout.algos.rescue.settings import RescueSettings

# The fields of a `RescueSampleBatch` that are used once, by the next update.
PENDING_FIELDS = ("crops", "labels", "moves")
DETECTOR_GRAD_CLIP = 2.0


class RescueLearner(DQNLearner):
    settings: RescueSettings

    def _build_optimizers(self) -> dict[str, Adam]:
        self._pending: dict[str, np.ndarray] = {}
        parameters = self.networks.detector.parameters()
        self._run_detector_step = TracedFunction(self._compute_detector_step, self.device)
        optimizer = Adam(parameters, self.settings.detector_lr, DETECTOR_GRAD_CLIP)
        return super()._build_optimizers() | {"detector": optimizer}

    def add_samples(self, runner_index: int, batch: RescueSampleBatch) -> None:
        super().add_samples(runner_index, batch.search)
        for name in PENDING_FIELDS:
            rows = getattr(batch, name)
            self._pending[name] = np.concatenate([self._pending.get(name, rows[:0]), rows])

    def _run_updates(self, env_steps: int, new_steps: int, episodes: int) -> dict[str, float]:
        metrics = super()._run_updates(env_steps, new_steps, episodes)
        if self._pending:
            crops, labels, moves = map(self._pending.pop, PENDING_FIELDS)
            metrics |= self._train_detector(crops, labels) | self._update_routes(moves)
        return metrics

    def _train_detector(self, crops: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        """Each image is scored before the only update on it, so the metrics are on unseen data."""
        losses, predictions = [], []
        batch_count = len(crops) // self.settings.detector_batch
        for batch in zip(np.split(crops, batch_count), np.split(labels, batch_count), strict=True):
            outputs = self._run_detector_step(inputs=batch)
            losses.append(outputs["loss"].item())
            predictions.append(outputs["predictions"].cpu().numpy())
        metrics = {"loss": float(np.mean(losses))} | compute_precision_and_recall(
            np.concatenate(predictions), labels[:, PERSON], self.config.task_model.sight_range
        )
        return {f"detector_{name}": value for name, value in metrics.items()}

    def _compute_detector_step(self, crops: Tensor, labels: Tensor) -> dict[str, Tensor]:
        logits = self.networks.detector.forward(crops)
        loss = functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
        self.optimizers["detector"].minimize(loss)
        return {"loss": loss, "predictions": logits[:, PERSON].argmax(1)}

    def _update_routes(self, samples: np.ndarray) -> dict[str, float]:
        transitions, routes = self.networks.moves, self.networks.routes
        transitions.add_samples(samples)
        routes.update(transitions, has_new_moves=len(samples) > 0)
        steps_from_exit = routes.steps[np.flatnonzero(self.config.task_model.is_exit)].amin(0)
        return {"cells_with_a_route": float((steps_from_exit < UNREACHED_STEPS).sum())}

    def get_training_state(self) -> dict[str, Any]:
        return super().get_training_state() | {"unlearned": dict(self._pending)}

    def restore_training_state(self, state: dict[str, Any]) -> None:
        super().restore_training_state(state)
        self._pending = dict(state["unlearned"])
