"""The base class of all tasks: an array of episodes behind Gymnasium's vector interface."""

import copy
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from wayout.common.errors import InputError
from wayout.envs.core import rendering
from wayout.envs.core.batches import Observations, ResetResult, StepResult, select_observations
from wayout.envs.core.plan_config import PlanSettings
from wayout.envs.maps.floor_plan import FloorPlan

RUNNING, TIMED_OUT, SUCCEEDED, DIED, WRONG_REPORT = range(5)

# Positions are grid points of the plan padded with one wall cell, so kernels need no bounds checks.
EPISODE = np.dtype(
    [
        ("x", "f8"),
        ("y", "f8"),
        ("heading", "f8"),  # radians, anticlockwise from the plan's rightward axis
        ("remaining", "f8"),  # metres to the exit, by the shortest safe route
        ("shortest", "f8"),  # the same, from the start
        ("travelled", "f8"),
        ("steps", "i8"),
        ("outcome", "i8"),
    ]
)
SAMPLED_EPISODE_COUNT = 31
METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}


class BaseVectorEnv(VectorEnv):
    """Episodes of one task, stepped together.

    A subclass sets `settings_class`, calls `_set_spaces` in its constructor, and implements
    `_reset_episodes`, `_step_episodes` and `_get_observations` on the records in `_episodes`.

    A step's info holds `is_success`, `died`, `travelled`, `shortest` and `shaping_reward`. They
    come from hidden state: they are for scoring and for the learner, not for an agent.
    """

    settings_class: ClassVar[type[PlanSettings]]
    observes_markov_state: ClassVar[bool] = False
    """True if the observation and the action alone determine the reward, the next observation and
    termination, and episodes are truncated after `max_steps` steps."""
    samples_required_steps: ClassVar[bool] = False
    """True if `compute_required_steps` returns a sample of the episodes, not every start."""
    max_steps: int | None = None
    """The step count after which an episode is truncated; None if it depends on the episode."""
    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        map: str | Path | FloorPlan | dict[str, FloorPlan] | None = None,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        if max_episode_steps is not None:
            settings["max_steps"] = max_episode_steps
        plans = {"plan": map} if isinstance(map, FloorPlan) else map
        if not isinstance(plans, dict):
            settings["map"] = map
        self.settings = self.settings_class.parse(settings, self.settings_class.env_id)
        if self.settings.wrappers or self.settings.info_metrics:
            raise InputError("wrappers and info_metrics belong in a spec; wrap this env directly")
        if map is not None and not isinstance(plans, dict):
            self._check_map_file()
        self.plans = self.settings.fit_plans(plans if isinstance(plans, dict) else None)
        """The fitted plans by name. It is empty if each episode's plan is generated."""
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.metadata = METADATA | {"autoreset_mode": AutoresetMode(autoreset_mode)}

        self._episodes = np.zeros(num_envs, EPISODE)
        self._outcomes = self._episodes["outcome"]
        self._rng_states = np.random.SeedSequence().generate_state(num_envs, np.uint64)
        self._all_envs_mask = np.ones(num_envs, bool)
        self._has_started = False

    @cached_property
    def plan(self) -> FloorPlan:
        """The plan that all episodes share. Where they may differ, use `get_plan`."""
        if len(self.plans) != 1:
            raise InputError("each episode of this task has its own floor plan")
        return next(iter(self.plans.values()))

    def _check_map_file(self) -> None:
        """Applies the commands' reachability check to a path given to `gymnasium.make`."""
        settings = self.settings
        if not settings.uses_exits() or not (plans := settings.get_active_maps()):
            return
        (plan,) = plans.values()
        reachability = None if plan.is_version_1 else settings.compute_reachability(plan)
        if reachability and (problem := settings.describe_unreachable_area(plan, reachability)):
            raise InputError(problem)

    def compute_required_steps(self) -> np.ndarray:
        """Returns lower bounds on the step count of a success, for all starts or a sample of them.

        It is empty if no bound is known, or if `max_steps` is unset. It may reset the batch.
        """
        return np.empty(0)

    def _sample_shortest_lengths(self) -> np.ndarray:
        lengths = []
        for seed in range(0, SAMPLED_EPISODE_COUNT, self.num_envs):
            self.reset(seed=seed)
            lengths.append(self._episodes["shortest"].copy())
        return np.concatenate(lengths)

    def _set_spaces(
        self, observation_space: gymnasium.Space, action_space: gymnasium.Space | None = None
    ) -> None:
        if action_space is None:
            action_space = copy.deepcopy(self.settings.action_space)  # it holds an RNG
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, self.num_envs)
        self.action_space = batch_space(action_space, self.num_envs)

    def _reset_episodes(self, mask: np.ndarray, options: dict[str, Any]) -> None:
        """Starts a new episode in each env of `mask`, with random numbers from `_rng_states`."""
        raise NotImplementedError

    def _step_episodes(self, actions: np.ndarray, rewards: np.ndarray, shaping: np.ndarray) -> None:
        """Steps each running episode, and writes its elements of `rewards` and `shaping`."""
        raise NotImplementedError

    def _get_observations(self) -> Observations:
        """Returns a new batch of the current observations."""
        raise NotImplementedError

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> ResetResult:
        """Takes the options `reset_mask`, `start` (a point as X,Y), and any that the task adds."""
        options = options or {}
        mask = np.asarray(options.get("reset_mask", self._all_envs_mask), bool)
        if mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must have the shape ({self.num_envs},)")
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        if seed is not None:
            for index in np.flatnonzero(mask).tolist():
                if (env_seed := seed[index]) is not None:
                    self._rng_states[index] = int(env_seed) % 2**64
        self._reset_episodes(mask, options)
        self._has_started = True
        return self._get_observations(), {}

    def step(self, actions: ArrayLike) -> StepResult:
        if not self._has_started:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        actions = np.asarray(actions)
        if actions.shape != self.action_space.shape:
            raise ValueError(
                f"actions have the shape {actions.shape}, not {self.action_space.shape}"
            )
        mode = self.metadata["autoreset_mode"]
        was_ended = self._outcomes != RUNNING if mode is AutoresetMode.NEXT_STEP else None
        rewards, shaping = np.zeros(self.num_envs), np.zeros(self.num_envs)
        self._step_episodes(actions, rewards, shaping)
        if was_ended is not None and was_ended.any():
            self._reset_episodes(was_ended, {})
        terminated, truncated = self._outcomes >= SUCCEEDED, self._outcomes == TIMED_OUT
        info = self._get_info() | {"shaping_reward": shaping}
        info |= {f"_{key}": self._all_envs_mask for key in info}
        if mode is AutoresetMode.SAME_STEP and (ended := terminated | truncated).any():
            info |= {"final_info": dict(info), "_final_info": ended}
            info |= {"final_obs": self._get_observations_by_env(), "_final_obs": ended}
            self._reset_episodes(ended, {})
        return self._get_observations(), rewards, terminated, truncated, info

    def _get_observations_by_env(self) -> np.ndarray:
        if isinstance(batched := self._get_observations(), dict):
            return np.array([select_observations(batched, env) for env in range(self.num_envs)])
        return batched

    def _get_info(self) -> dict[str, Any]:
        return {
            "is_success": self._outcomes == SUCCEEDED,
            "died": self._outcomes == DIED,
            "travelled": self._episodes["travelled"].copy(),
            "shortest": self._episodes["shortest"].copy(),
        }

    def get_state(self, name: str, env_indices: np.ndarray) -> np.ndarray | list[np.ndarray]:
        """Returns a copy of privileged state, with one element for each of `env_indices`.

        Every task has `pose`, the rows of `get_poses`. Subclasses add other names.
        """
        if name == "pose":
            return self.get_poses()[env_indices]
        raise InputError(f"the task {self.settings.variant} has no privileged state '{name}'")

    def get_plan(self, index: int) -> FloorPlan:
        return self.plan

    def get_poses(self) -> np.ndarray:
        """Returns [env, (x, y, heading)] in cells and radians. Some tasks omit the heading."""
        episodes = self._episodes
        return np.stack([episodes["x"] - 1, episodes["y"] - 1, episodes["heading"]], axis=1)

    def get_ray_endpoints(self, index: int) -> np.ndarray:
        """Returns the grid points [ray, 2] at which the rays of env `index` end, for rendering."""
        return np.empty((0, 2))

    def get_targets(self, index: int) -> np.ndarray:
        """Returns the grid points [target, 2] of goals that the plan does not mark."""
        return np.empty((0, 2))

    def get_hazard_markers(self, index: int) -> np.ndarray:
        """Returns the grid points [marker, 2] of fires or odour hits, for rendering."""
        return np.empty((0, 2))

    def get_overlays(self, index: int) -> dict[rendering.Color, np.ndarray]:
        """Returns, for each color, the mask of the free cells that are rendered in it."""
        return {}

    def get_camera_image(self, index: int) -> np.ndarray | None:
        """Returns the camera's views as one grayscale image; None without a camera."""
        return None

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        return tuple(map(self._render_frame, range(self.num_envs)))

    def _render_frame(self, index: int) -> np.ndarray:
        return rendering.render_frame(self, index)
