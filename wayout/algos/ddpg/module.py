from collections.abc import Mapping
from functools import cache

import numpy as np

from wayout.algos.nn.networks import get_weights
from wayout.algos.off_policy.rl_module import OffPolicyModule


class DDPGModule(OffPolicyModule):
    def initialize_from(self, weights: Mapping[str, np.ndarray]) -> list[str]:
        """A saved policy has one critic, so a twin critic starts from a perturbed copy of it.

        A random twin would corrupt the TD targets, and an exact copy would never diverge.
        """
        twin = {key.replace("critics.0.", "critics.1."): value for key, value in weights.items()}
        name = "critics.1.weight0"
        random_values = get_weights(self).get(name)
        if random_values is not None and name in twin and twin[name].shape == random_values.shape:
            twin[name] = twin[name] + 0.1 * random_values
        return super().initialize_from(twin | dict(weights))

    def compute_exploratory_actions(
        self, observations: np.ndarray, exploration: float | None, rng: np.random.Generator
    ) -> np.ndarray:
        shape = (len(observations), self.action_codec.size)
        if exploration is None:
            return rng.uniform(-1, 1, shape).astype(np.float32)
        noise_scales = _get_noise_scales(exploration, self.settings.noise_min, len(observations))
        noise = noise_scales * rng.standard_normal(shape, np.float32)
        return np.minimum(np.maximum(self.compute_greedy_actions(observations) + noise, -1), 1)


@cache
def _get_noise_scales(maximum: float, minimum: float | None, env_count: int) -> np.ndarray:
    last_scale = maximum if minimum is None else minimum
    return np.linspace(maximum, last_scale, env_count, dtype=np.float32)[:, None]
