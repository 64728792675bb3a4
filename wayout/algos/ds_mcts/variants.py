"""What each value of the `memory` setting requires of the other settings and of the task.

Specs are validated through this module, so it imports neither torch nor Numba.
"""

import pkgutil
from typing import TYPE_CHECKING, ClassVar

from wayout.algos.estimation.source_grid import check_detour_table_size
from wayout.common.errors import InputError
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.plume.config import PlumeSettings
from wayout.envs.source_seeking.config import SourceSettings

if TYPE_CHECKING:
    from wayout.algos.ds_mcts.searcher import Searcher
    from wayout.algos.ds_mcts.settings import DSMCTSSettings


class Variant:
    task_class: ClassVar[type[PlanSettings]]
    searcher_name: ClassVar[str]
    """The variant's `Searcher`, as `module:Class`."""

    def __init__(self, settings: DSMCTSSettings) -> None:
        self.settings = settings

    def check_settings(self) -> None:
        """Raises ValueError for a combination of settings that the variant does not support."""

    def check_task(self, task_info: TaskInfo) -> None:
        """Raises InputError if the settings do not suit `task_info`, which is of `task_class`."""

    def get_floats_per_sample(self) -> int:
        """Returns a lower bound on the replay buffer's floats per unit of `replay_size`."""
        return 300

    def get_searcher_class(self) -> type[Searcher]:
        return pkgutil.resolve_name(self.searcher_name)


class SourceVariant(Variant):
    task_class = SourceSettings

    def check_task(self, task_info: TaskInfo) -> None:
        strength = task_info.get_settings(SourceSettings).signal_strength
        if not 5 <= strength / self.settings.reading_unit <= 50_000:
            raise InputError(
                f"reading_unit does not suit this signal; set it to {strength / 100:g}"
            )


class WindowVariant(SourceVariant):
    searcher_name = "wayout.algos.ds_mcts.window_searcher:WindowSearcher"

    def check_settings(self) -> None:
        if not self.settings.use_rap:
            raise ValueError("without RAP, nodes are scored from the belief: set memory: belief")

    def get_floats_per_sample(self) -> int:
        return 42 * self.settings.window


class BeliefVariant(SourceVariant):
    searcher_name = "wayout.algos.ds_mcts.belief_searcher:BeliefSearcher"

    def check_task(self, task_info: TaskInfo) -> None:
        super().check_task(task_info)
        check_detour_table_size(task_info.get_plan(), self.settings.places)


class PlumeVariant(Variant):
    task_class = PlumeSettings
    searcher_name = "wayout.algos.ds_mcts.plume_searcher:PlumeSearcher"

    def check_settings(self) -> None:
        if not (self.settings.use_rap and self.settings.backup == "best"):
            raise ValueError("on a plume, RAP's values are backed up: set use_rap and backup: best")


VARIANTS: dict[str, type[Variant]] = {
    "window": WindowVariant,
    "belief": BeliefVariant,
    "plume": PlumeVariant,
}
