"""DS-MCTS as an RLlib algorithm."""

from torch import nn

from wayout.algos.ds_mcts.env_runner import SearchEnvRunner
from wayout.algos.ds_mcts.learner import DSMCTSLearner
from wayout.algos.ds_mcts.policy import SearchPolicy
from wayout.algos.ds_mcts.settings import DSMCTSSettings
from wayout.algos.nn.networks import NetworkRole, get_weights
from wayout.algos.rllib.algorithm import BaseAlgorithm
from wayout.algos.rllib.algorithm_config import BaseAlgorithmConfig
from wayout.algos.rllib.rl_module import BaseRLModule


class DSMCTSModule(BaseRLModule):
    settings: DSMCTSSettings

    def _build_networks(self, role: NetworkRole) -> dict[str, nn.Module]:
        searcher_class = self.settings.get_variant().get_searcher_class()
        return {"policy": nn.ModuleDict(searcher_class.build_networks(self.settings))}

    def export_policy(self) -> SearchPolicy:
        spaces = self.observation_space, self.action_space
        return SearchPolicy(self.settings, *spaces, get_weights(self.policy), self.task_model)


class DSMCTSConfig(BaseAlgorithmConfig):
    settings_class = DSMCTSSettings
    module_class = DSMCTSModule
    default_learner_class = DSMCTSLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or DSMCTS)
        self.env_runner_cls = SearchEnvRunner
        # The search's memory reads raw [x, y, reading] rows, which this version leaves unchanged.
        self.preprocessing_version = 1


class DSMCTS(BaseAlgorithm):
    settings: DSMCTSSettings

    @classmethod
    def get_default_config(cls) -> DSMCTSConfig:
        return DSMCTSConfig()

    def get_exploration(self) -> float:
        return self.settings.epsilon
