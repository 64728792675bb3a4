"""DDPG as an RLlib algorithm."""

from wayout.algos.ddpg.learner import DDPGLearner
from wayout.algos.ddpg.module import DDPGModule
from wayout.algos.ddpg.settings import DDPGSettings
from wayout.algos.off_policy.algorithm import OffPolicyAlgorithm
from wayout.algos.rllib.algorithm_config import BaseAlgorithmConfig


class DDPGConfig(BaseAlgorithmConfig):
    """`training()` takes the fields of `DDPGSettings`."""

    settings_class = DDPGSettings
    module_class = DDPGModule
    default_learner_class = DDPGLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or DDPG)


class DDPG(OffPolicyAlgorithm):
    settings: DDPGSettings

    @classmethod
    def get_default_config(cls) -> DDPGConfig:
        return DDPGConfig()

    def get_exploration(self) -> float:
        return self.settings.noise
