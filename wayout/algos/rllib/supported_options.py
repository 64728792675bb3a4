"""The `AlgorithmConfig` options and callbacks that the algorithms implement. Others are refused."""

from collections.abc import Collection, Iterator

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from wayout.common.errors import InputError

# Runners step a batch of envs and build no episode objects, so they cannot run callbacks.
SUPPORTED_CALLBACKS = (
    "on_algorithm_init",
    "on_train_result",
    "on_checkpoint_loaded",
    "on_evaluate_start",
    "on_evaluate_end",
    "on_env_runners_recreated",
)
# The config attributes that may differ from their defaults, by the method that sets them.
SUPPORTED_OPTIONS = {
    "environment": ("env", "env_config", "observation_space", "action_space"),
    "env_runners": (
        "env_runner_cls",
        "num_env_runners",
        "num_envs_per_env_runner",
        "rollout_fragment_length",
        "num_cpus_per_env_runner",
        "custom_resources_per_env_runner",
        "validate_env_runners_after_construction",
    ),
    "learners": (
        "_learner_class",
        "learner_config_dict",
        "num_cpus_per_learner",
        "num_gpus_per_learner",
        "local_gpu_idx",
    ),
    "resources": (
        "num_cpus_for_main_process",
        "custom_resources_for_main_process",
        "placement_strategy",
    ),
    "reporting": (
        "metrics_num_episodes_for_smoothing",
        "min_sample_timesteps_per_iteration",
        "min_time_s_per_iteration",
    ),
    "evaluation": ("evaluation_interval", "custom_evaluation_function"),
    "fault_tolerance": ("max_num_env_runner_restarts", "env_runner_health_probe_timeout_s"),
    "debugging": ("seed", "log_level", "log_sys_usage"),
    "callbacks": ("callbacks_class", *(f"callbacks_{name}" for name in SUPPORTED_CALLBACKS)),
}
# RLlib's validation sets these itself.
DERIVED_ATTRIBUTES = ("simple_optimizer", "_is_atari", "_prior_exploration_config")


def check_options(config: AlgorithmConfig, setting_names: Collection[str]) -> None:
    """Raises `InputError` that names each option or callback of `config` that would be ignored.

    Args:
        config: The config to compare with a default instance of its class.
        setting_names: The attributes that hold the algorithm's own settings.
    """
    default_config = type(config)()
    # A subclass's own attributes are its to interpret.
    allowed = {*vars(default_config)} - {*vars(AlgorithmConfig())}
    allowed.update(setting_names, DERIVED_ATTRIBUTES, *SUPPORTED_OPTIONS.values())
    defaults = default_config.get_state()
    names = [
        name.removeprefix("callbacks_").strip("_")
        for name, value in config.get_state().items()
        # Tune's own keys start with two underscores.
        if name not in allowed and not name.startswith("__")
        if name not in defaults or value != defaults[name]
    ]
    names += _find_unsupported_callbacks(config)
    if not issubclass(config.learner_class, default_config.learner_class):
        names.append(f"a learner_class that is no {default_config.learner_class.__name__}")
    if not issubclass(config.env_runner_cls or object, default_config.env_runner_cls):
        names.append(f"an env_runner_cls that is no {default_config.env_runner_cls.__name__}")
    if config.rollout_fragment_length == "auto":
        names.append("rollout_fragment_length='auto'")
    if config.evaluation_interval and not config.custom_evaluation_function:
        names.append("evaluation_interval without a custom_evaluation_function")
    if names:
        raise InputError(f"{type(config).__name__} does not support {', '.join(names)}")


def _find_unsupported_callbacks(config: AlgorithmConfig) -> Iterator[str]:
    for factory in force_list(config.callbacks_class):
        callback_class = factory if isinstance(factory, type) else type(factory())
        for name, default_method in vars(RLlibCallback).items():
            is_overridden = getattr(callback_class, name, default_method) is not default_method
            if name.startswith("on_") and name not in SUPPORTED_CALLBACKS and is_overridden:
                yield f"{callback_class.__name__}.{name}"
