"""An AlgorithmConfig whose training settings are those of a typed settings class."""

import secrets
from contextlib import closing
from typing import Any, ClassVar, Self

from gymnasium.envs.registration import EnvSpec
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from wayout.algos.core.algorithm import BuildOptions, TrainableAlgorithm
from wayout.algos.core.observation_fields import PREPROCESSING_VERSION
from wayout.algos.core.settings import AlgorithmSettings, BaseAlgorithmSettings
from wayout.algos.rllib.env_runner import BatchedEnvRunner
from wayout.algos.rllib.learner import BaseLearner
from wayout.algos.rllib.rl_module import BaseRLModule
from wayout.algos.rllib.supported_options import check_options
from wayout.common.errors import InputError, format_suggestion
from wayout.envs.core.factory import find_env_spec, make_vector_env
from wayout.envs.core.task_info import get_task_info

RLLIB_NAMES = {
    "envs_per_runner": "num_envs_per_env_runner",
    "rollout_steps": "rollout_fragment_length",
}


def apply_build_options[Config: AlgorithmConfig](config: Config, options: BuildOptions) -> Config:
    """Sets the runners, GPUs and seed of `config`, and returns it."""
    config.env_runners(
        num_env_runners=options.runner_count, num_cpus_per_env_runner=options.cpus_per_runner
    )
    config.learners(num_gpus_per_learner=options.gpu_count)
    config.debugging(seed=options.seed, log_level="CRITICAL")
    return config


class BaseAlgorithmConfig(AlgorithmConfig):
    """Each setting is an attribute, so Tune can search over it as over any RLlib setting."""

    settings_class: ClassVar[type[BaseAlgorithmSettings]]
    module_class: ClassVar[type[BaseRLModule]]
    default_learner_class: ClassVar[type[BaseLearner]]

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self.env_runner_cls = BatchedEnvRunner
        self.num_env_runners = 0
        # Modules return actions in the env's own action space.
        self.normalize_actions = False
        # Runners get their weights with each request, and have no connectors to synchronize.
        self._dont_auto_sync_env_runner_states = True
        self.env_runner_health_probe_timeout_s = 0.05
        self.log_sys_usage = False
        # An iteration is counted in steps, never seconds, so that a seed reproduces a run.
        self.steps_per_iteration = 1000
        # `resolve` sets these three.
        self.env_spec: str | EnvSpec | None = None
        self.task_model: Any = None
        self.run_seed: int | None = None
        self.preprocessing_version = PREPROCESSING_VERSION
        self.training(**self.settings_class.parse({}, "").model_dump(exclude={"name"}))

    @classmethod
    def build_from_settings(
        cls,
        settings: AlgorithmSettings,
        env_id: str,
        env_arguments: dict[str, Any],
        options: BuildOptions,
    ) -> TrainableAlgorithm:
        """Implements `AlgorithmSettings.build_algorithm`."""
        steps = settings.get_steps_per_report()
        if options.max_steps_per_iteration is not None:
            steps = max(min(steps, options.max_steps_per_iteration), 1)
        config = apply_build_options(cls(), options).environment(env_id, env_config=env_arguments)
        config.training(steps_per_iteration=steps, **settings.model_dump(exclude={"name"}))
        config.preprocessing_version = min(
            config.preprocessing_version, options.preprocessing_version
        )
        return config.build_algo()

    def training(self, *, steps_per_iteration: int | None = None, **settings: Any) -> Self:
        """Sets the env steps of each `train()` call, and fields of `settings_class`."""
        fields = self.settings_class.model_fields
        # RLlib passes these when it rebuilds a config from a dictionary, as Tune does.
        super().training(**{key: settings.pop(key) for key in {"model", "optimizer"} & {*settings}})
        for name, value in settings.items():
            if name not in fields:
                raise InputError(f"unknown setting '{name}'; {format_suggestion(name, fields)}")
            setattr(self, RLLIB_NAMES.get(name, name), value)
        if steps_per_iteration is not None:
            self.steps_per_iteration = steps_per_iteration
        return self

    def get_settings(self) -> BaseAlgorithmSettings:
        """Returns the validated instance of `settings_class` that the attributes describe."""
        values = {name: getattr(self, key) for name, key in self._get_setting_attributes().items()}
        return self.settings_class.parse(values, type(self).__name__)

    def _get_setting_attributes(self) -> dict[str, str]:
        names = (name for name in self.settings_class.model_fields if name != "name")
        return {name: RLLIB_NAMES.get(name, name) for name in names}

    def validate(self) -> None:
        if not self.in_evaluation:  # RLlib derives that config, with options of its own
            check_options(self, self._get_setting_attributes().values())
        self.get_settings()
        super().validate()

    def resolve(self) -> Self:
        """Returns a frozen copy with the env's spec, its spaces and the seed, for the runners."""
        config, settings = self.copy(copy_frozen=False), self.get_settings()
        if not isinstance(self.env, str):
            raise InputError("the environment must be a Gymnasium id, or 'module:Id'")
        # Runners import a named module themselves; other ids may be registered only here.
        config.env_spec = self.env if ":" in self.env else find_env_spec(self.env)
        with closing(make_vector_env(config.env_spec, self.env_config, 1)) as envs:
            task_info = get_task_info(envs)
        settings.check_task(task_info)
        config.task_model = settings.build_task_model(task_info)
        config.observation_space = task_info.observation_space
        config.action_space = task_info.action_space
        for name in ("observation_space", "action_space"):
            if getattr(self, name) not in (None, space := getattr(config, name)):
                raise InputError(f"{name} must be the env's own, {space}")
        settings.check_observations(config.observation_space)
        settings.check_actions(config.action_space)
        # Given `seed`, RLlib reseeds the caller's global generators and slows torch down.
        if self.seed is not None:
            config.run_seed, config.seed = self.seed, None
        elif self.run_seed is None:
            config.run_seed = secrets.randbits(32)
        config.freeze()
        return config

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=self.module_class)

    def get_default_learner_class(self) -> type[BaseLearner]:
        return self.default_learner_class

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        return {
            "settings": self.get_settings(),
            "seed": self.run_seed,
            "task_model": self.task_model,
            "preprocessing_version": self.preprocessing_version,
        }
