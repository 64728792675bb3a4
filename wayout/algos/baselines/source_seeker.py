"""The base class of the source task's baselines."""

from wayout.algos.baselines.base import MemoryBaseline
from wayout.algos.estimation.observation_history import SourceMemory
from wayout.envs.core.task_info import TaskInfo
from wayout.envs.source_seeking.config import SourceSettings


class SourceSeekerBaseline[M: SourceMemory](MemoryBaseline[M]):
    inputs_description = "its observations, the plan and the signal's peak"

    def __init__(self, task_info: TaskInfo, memory: M) -> None:
        super().__init__(task_info, memory)
        # The defaults were tuned on readings that peak at 100, so rescale to that.
        memory.reading_unit = task_info.get_settings(SourceSettings).signal_strength / 100
