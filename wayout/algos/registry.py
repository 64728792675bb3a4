"""The algorithms that a spec can name. Each is one package and one entry of `ALGORITHMS`."""

from contextlib import suppress

from gymnasium import Space, spaces

from wayout.algos.core.settings import AlgorithmSettings
from wayout.algos.ddpg.settings import DDPGSettings
from wayout.algos.dqn.settings import DQNSettings
from wayout.algos.ds_mcts.settings import DSMCTSSettings
from wayout.algos.rescue.settings import RescueSettings
from wayout.algos.rllib_builtin.settings import BUILTIN_NAMES, BuiltinSettings
from wayout.common.errors import InputError

ALGORITHMS: dict[str, type[AlgorithmSettings]] = {
    "dqn": DQNSettings,
    "ddpg": DDPGSettings,
    "ds-mcts": DSMCTSSettings,
    "rescue": RescueSettings,
    **dict.fromkeys(BUILTIN_NAMES, BuiltinSettings),
}


def list_supporting_algorithms(space: Space) -> list[str]:
    """Returns the names of the general-purpose algorithms that can train on the action space."""
    names = []
    for name, settings_class in ALGORITHMS.items():
        if settings_class.is_general_purpose:
            with suppress(InputError):
                settings_class(name=name).check_actions(space)
                names.append(name)
    return names


def check_action_support(settings: AlgorithmSettings, space: Space) -> None:
    """Runs `settings.check_actions`, and adds the algorithms that support `space` to its error."""
    try:
        settings.check_actions(space)
    except InputError as error:
        if names := list_supporting_algorithms(space):
            remedy = f"set algorithm.name to {' or '.join(names)}"
        elif isinstance(space, spaces.Box):
            remedy = "every algorithm needs finite bounds on a Box of actions"
        else:
            remedy = "no algorithm supports them, so convert them with a Gymnasium ActionWrapper"
        raise InputError(f"{error}; {remedy}" if settings.is_general_purpose else error) from None
