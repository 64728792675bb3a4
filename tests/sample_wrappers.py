"""Vector wrappers, valid and invalid, which specs name as `sample_wrappers:Name`."""

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorObservationWrapper, VectorRewardWrapper, VectorWrapper


class ScaleReward(VectorRewardWrapper):
    def __init__(self, env, scale=2):
        super().__init__(env)
        self.scale = scale

    def rewards(self, rewards):
        return self.scale * rewards


class HalveInPlace(VectorWrapper):
    """Changes the observation, which neither its class nor its space shows."""

    def step(self, actions):
        observations, *results = super().step(actions)
        observations /= 2
        return observations, *results


class AddNoise(VectorObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.rng = np.random.default_rng(0)

    def observations(self, observations):
        return observations * self.rng.random(observations.shape, np.float32)


class CellToRowAndColumn(VectorObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.single_observation_space = spaces.Box(0, 3, (2,), np.float32)

    def observations(self, observations):
        return np.column_stack(np.divmod(observations, 4)).astype(np.float32)


class CountSteps(VectorWrapper):
    """Its reward is the step's number. Only even-numbered envs report it as `count`."""

    def __init__(self, env):
        super().__init__(env)
        self.counts = np.zeros(env.num_envs)

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed, options=options)
        self.counts[options["reset_mask"]] = 0
        return result

    def step(self, actions):
        observations, _, terminated, truncated, info = super().step(actions)
        self.counts += 1
        info |= {"count": self.counts, "_count": np.arange(self.num_envs) % 2 == 0}
        return observations, self.counts, terminated, truncated, info


class IgnoreResetMask(CountSteps):
    def reset(self, *, seed=None, options=None):
        self.counts[:] = 0
        return super().reset(seed=seed, options=options)


class HideEpisodeEnds(VectorWrapper):
    def step(self, actions):
        observations, rewards, terminated, _, info = super().step(actions)
        return observations, rewards, terminated & False, terminated & False, info


class OmitSpace(VectorObservationWrapper):
    def observations(self, observations):
        return observations[:, :3]


class SumRewards(VectorRewardWrapper):
    def rewards(self, rewards):
        return rewards.sum()
