"""The rescue algorithm as an RLlib algorithm."""

from torch import nn

from wayout.algos.dqn.algorithm import DQN
from wayout.algos.dqn.module import DQNModule
from wayout.algos.nn.networks import NetworkRole, get_weights
from wayout.algos.rescue.env_runner import RescueEnvRunner
from wayout.algos.rescue.learner import RescueLearner
from wayout.algos.rescue.networks import build_networks, make_search_codecs
from wayout.algos.rescue.policy import RescuePolicy
from wayout.algos.rescue.settings import RescueSettings
from wayout.algos.rllib.algorithm_config import BaseAlgorithmConfig


class RescueModule(DQNModule):
    inference_networks = ("policy", "moves")

    def _build_networks(self, role: NetworkRole) -> dict[str, nn.Module]:
        graph, settings = self.task_model, self.settings
        self.observation_codec, self.action_codec = make_search_codecs(graph, settings)
        return build_networks(settings, graph, role)

    def export_policy(self) -> RescuePolicy:  # type: ignore[override]
        spaces = self.observation_space, self.action_space
        return RescuePolicy(self.settings, *spaces, get_weights(self), self.task_model)


class RescueConfig(BaseAlgorithmConfig):
    settings_class = RescueSettings
    module_class = RescueModule
    default_learner_class = RescueLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or Rescue)
        self.env_runner_cls = RescueEnvRunner


class Rescue(DQN):
    @classmethod
    def get_default_config(cls) -> RescueConfig:
        return RescueConfig()
