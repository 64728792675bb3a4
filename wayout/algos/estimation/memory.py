"""The base class of per-episode state estimates."""

import numpy as np


class Memory:
    """Named float arrays of the shape [env, *shape], which grow as env indices come into use.

    `steps` counts an episode's observations, and `actions` holds its last discrete action.
    """

    def __init__(self, **shapes: tuple[int, ...]) -> None:
        shapes |= {"steps": (), "actions": ()}
        self.arrays = {name: np.zeros((1, *shape)) for name, shape in shapes.items()}

    def reset(self, env_indices: np.ndarray) -> None:
        """Starts a new episode in each of `env_indices`."""
        if (missing_count := env_indices.max(initial=0) + 1 - len(self.arrays["steps"])) > 0:
            for name, values in self.arrays.items():
                new_rows = np.zeros((missing_count, *values.shape[1:]))
                self.arrays[name] = np.concatenate([values, new_rows])
        self.arrays["steps"][env_indices] = 0

    def observe(self, observations: np.ndarray, env_indices: np.ndarray) -> None:
        """Adds one observation to the episode of each of `env_indices`."""
        if not np.isfinite(observations).all():
            raise ValueError("the observation has values that are not finite")
        self._update_state(observations, env_indices, self.arrays["steps"][env_indices] == 0)
        self.arrays["steps"][env_indices] += 1

    def _update_state(
        self, observations: np.ndarray, env_indices: np.ndarray, is_first: np.ndarray
    ) -> None:
        raise NotImplementedError

    def record_actions(self, actions: np.ndarray, env_indices: np.ndarray) -> None:
        if actions.ndim == 1:  # no estimator reads continuous actions
            self.arrays["actions"][env_indices] = actions
