"""DQN as an RLlib algorithm."""

from wayout.algos.dqn.learner import DQNLearner
from wayout.algos.dqn.module import DQNModule
from wayout.algos.dqn.settings import DQNSettings
from wayout.algos.off_policy.algorithm import OffPolicyAlgorithm
from wayout.algos.rllib.algorithm_config import BaseAlgorithmConfig


class DQNConfig(BaseAlgorithmConfig):
    """`training()` takes the fields of `DQNSettings`."""

    settings_class = DQNSettings
    module_class = DQNModule
    default_learner_class = DQNLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or DQN)


class DQN(OffPolicyAlgorithm):
    settings: DQNSettings

    @classmethod
    def get_default_config(cls) -> DQNConfig:
        return DQNConfig()

    def get_exploration(self) -> float:
        return self.settings.get_epsilon(self.env_steps, self.episodes)
