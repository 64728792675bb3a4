import numpy as np

from wayout.algos.off_policy.rl_module import OffPolicyModule


class DQNModule(OffPolicyModule):
    def compute_exploratory_actions(
        self, observations: np.ndarray, exploration: float | None, rng: np.random.Generator
    ) -> np.ndarray:
        epsilon = 1.0 if exploration is None else exploration
        draws = rng.random((len(observations), 1))
        is_random = draws < epsilon
        random_count = np.count_nonzero(is_random)
        actions = (
            self.compute_greedy_actions(observations)
            if random_count < len(observations)
            else np.empty(draws.shape, np.int64)
        )
        if random_count:
            # A draw below epsilon is still uniform, so it also picks the action.
            action_count = self.action_codec.size
            actions[is_random] = draws[is_random] * (action_count / epsilon) % action_count
        return actions
