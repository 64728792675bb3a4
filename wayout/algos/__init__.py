"""RL algorithms and baselines.

The RLlib config of each registered algorithm, such as `DQNConfig`, is an attribute of this package.
It is imported at first use, so that a policy loads without Ray.
"""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wayout.algos.rllib.algorithm_config import BaseAlgorithmConfig


def __getattr__(name: str) -> type[BaseAlgorithmConfig]:
    if name.endswith("Config"):
        from wayout.algos.registry import ALGORITHMS

        for settings_class in ALGORITHMS.values():
            if settings_class.config_name.endswith(f":{name}"):
                return pkgutil.resolve_name(settings_class.config_name)
    raise AttributeError(f"module 'wayout.algos' has no attribute {name!r}")
