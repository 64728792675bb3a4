"""The settings of DS-MCTS."""

from typing import Annotated, Literal, Self

from gymnasium import Space
from pydantic import Field, model_validator

from wayout.algos.core.settings import BaseAlgorithmSettings, Layers
from wayout.algos.ds_mcts.variants import VARIANTS, Variant
from wayout.common.config import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    UnitInterval,
)
from wayout.common.errors import InputError, prefix_errors
from wayout.envs.core.task_info import TaskInfo

SIMULATIONS_PER_REPORT = 400_000
BatchSize = Annotated[PositiveInt, Field(le=100_000)]
SimulationCount = Annotated[PositiveInt, Field(le=10_000)]


class DSMCTSSettings(BaseAlgorithmSettings):
    """Deep sequential Monte Carlo tree search. The defaults are the paper's, where it gives one.

    SAP is the network that predicts a node's action prior, and RAP the one that replaces rollouts.
    """

    config_name = "wayout.algos.ds_mcts.algorithm:DSMCTSConfig"
    policy_name = "wayout.algos.ds_mcts.policy:SearchPolicy"
    mutable_keys = frozenset({"sap_lr", "rap_lr", "belief_lr", "uct_weight", "gamma", "epsilon"})

    name: Literal["ds-mcts"] = "ds-mcts"
    """Selects this algorithm."""
    learning_starts: NonNegativeInt = 0
    """Actions are uniformly random until this many steps have been sampled. Unit: env steps."""
    replay_size: PositiveInt = 50_000
    """The capacity of each network's replay buffer. Unit: samples."""
    hidden: Layers = Field(default_factory=lambda: [128, 128])
    """The widths of RAP's hidden layers, and of SAP's with `memory: belief`."""
    epsilon: UnitInterval = 0.05
    """The probability of a uniformly random action during training."""

    simulations: SimulationCount = 200
    """The number of tree search simulations per action."""
    training_simulations: SimulationCount | None = None
    """If set, replaces `simulations` during training."""
    depth: Annotated[PositiveInt, Field(le=16)] = 4
    """The maximum depth of the search tree. Unit: moves."""
    uct_weight: NonNegativeFloat = 2.0
    """The weight of UCT's exploration term, relative to the range of a node's Q-values."""
    gamma: UnitInterval = 0.6
    """The discount factor within the search tree."""
    backup: Literal["mean", "best"] = "mean"
    """A node's value: the mean return of its simulations, or its highest Q-value."""

    memory: Literal["window", "belief", "plume"] = "window"
    """The networks' input: the last `window` steps or a learned belief about the source (both for
    the source task), or the exact belief about a plume's source."""
    return_cost: NonNegativeFloat = 1.0
    """With `memory: plume`: a move's penalty per revisit of its cell since the last hit.
    Unit: steps."""
    source_power: Annotated[UnitInterval, Field(gt=0)] = 1.0
    """With `memory: plume`: training samples sources from the initial belief raised to this power.
    Below 1, long searches are more frequent. Labels use only the belief and stay unbiased."""
    reading_unit: PositiveFloat = 1.0
    """On the source task: the divisor of readings. Quotients from 0.1 to 80,000 are resolved."""
    window: Annotated[PositiveInt, Field(le=256)] = 8
    """With `memory: window`: the length of the observation history. Unit: steps."""
    lstm_size: Annotated[PositiveInt, Field(le=1024)] = 32
    """With `memory: window`: the width of SAP's embedding and LSTM layers."""
    places: Annotated[PositiveInt, Field(ge=4, le=10_000)] = 900
    """With `memory: belief`: the approximate number of candidate source positions."""
    belief_lr: PositiveFloat = 3e-3
    """With `memory: belief`: the learning rate of the belief's likelihood and prior networks."""

    sap_every: PositiveInt = 100
    """The interval between SAP's training phases. Unit: samples."""
    sap_batch: BatchSize = 10
    """SAP's batch size. Unit: samples."""
    sap_lr: PositiveFloat = 1e-4
    """SAP's learning rate."""
    sap_passes: PositiveFloat = 4.0
    """SAP's replay ratio: a training phase draws `sap_passes` x `sap_every` samples."""
    rap_every: PositiveInt = 2000
    """The interval between RAP's training phases. Unit: samples."""
    rap_batch: BatchSize = 50
    """RAP's batch size. Unit: samples."""
    rap_lr: PositiveFloat = 1e-4
    """RAP's learning rate."""
    rap_passes: PositiveFloat = 4.0
    """RAP's replay ratio: a training phase draws `rap_passes` x `rap_every` samples."""
    most_updates: PositiveInt | None = None
    """The maximum number of gradient steps per network after each rollout. With it, more runners
    give more recent samples instead of more updates."""
    imagined_paths: Annotated[PositiveInt, Field(le=1000)] = 25
    """On the source task: RAP's samples per env step, each at the end of a random path."""
    alpha: UnitInterval = 0.02
    """On the source task: RAP's label is `alpha` x the increase in signal + (1 - `alpha`) x the
    decrease in distance to the source."""
    label_distance: Literal["manhattan", "route"] = "manhattan"
    """The distance in RAP's label: Manhattan, or the shortest path around walls."""

    use_sap: bool = True
    """An ablation: if false, the search uses a uniform prior."""
    use_rap: bool = True
    """An ablation for `memory: belief`: if false, a move's reward is the expected decrease in
    distance to the source."""
    act_by_search: bool = True
    """An ablation: if false, the policy takes SAP's most probable action without searching."""

    def get_variant(self) -> Variant:
        return VARIANTS[self.memory](self)

    @model_validator(mode="after")
    def _check_ablations(self) -> Self:
        if not (self.use_sap or self.act_by_search):
            raise ValueError("with neither use_sap nor act_by_search, nothing chooses an action")
        self.get_variant().check_settings()
        return self

    def check_actions(self, space: Space) -> None:
        if space != self.get_variant().task_class.action_space:
            raise InputError(
                "ds-mcts needs the source task's 8 headings or, with memory: plume, the plume's "
                f"4 moves, and this has {space}"
            )

    def check_observations(self, space: Space) -> None:
        if space.shape != (3,):
            raise InputError(f"ds-mcts needs observations of [x, y, reading], not {space}")

    def check_task(self, task_info: TaskInfo) -> None:
        variant = self.get_variant()
        with prefix_errors(f"ds-mcts with memory: {self.memory}"):
            task_info.get_settings(variant.task_class)
        if task_info.wrappers:
            raise InputError(
                "ds-mcts searches its own model of the task, so task.wrappers do not apply: "
                + ", ".join(task_info.wrappers)
            )
        variant.check_task(task_info)

    def build_task_model(self, task_info: TaskInfo) -> object:
        return self.get_variant().get_searcher_class().build_task_model(task_info)

    def get_steps_per_report(self) -> int:
        return SIMULATIONS_PER_REPORT // (self.training_simulations or self.simulations)

    def estimate_memory_bytes(self, task_info: TaskInfo) -> int:
        return self.replay_size * 4 * self.get_variant().get_floats_per_sample()
