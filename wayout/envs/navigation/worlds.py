"""Builds each kind of world: generated, on a user's map, from a scenario or in a recorded crowd."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from wayout.common.errors import InputError, prefix_errors
from wayout.envs.maps.floor_plan import EXIT, START, FloorPlan
from wayout.envs.navigation import costmap, crowds, obstacles
from wayout.envs.navigation.collision import compute_static_clearance
from wayout.envs.navigation.config import NavigationSettings
from wayout.envs.navigation.costmap import CELL_SIZE, CostField
from wayout.envs.navigation.scene import (
    NO_GRID,
    OPEN_FLOOR_SIDE,
    Scene,
    World,
    build_scene_grid,
    make_open_floor,
    to_metres,
)

if TYPE_CHECKING:
    from wayout.envs.navigation.readers import Scenario

MAX_ATTEMPTS = 200
TRAINING_START_COUNT = 128
GENERATED_PATH_LENGTHS = (3.0, 14.0)
CROSSING_LENGTH, CROWD_SECONDS = 10.0, 45.0
MIN_RECORDED_PEOPLE, RECORDED_PEOPLE_SECONDS = 3, 6.0
# A passage counts only if it leaves this margin on each side of the robot.
PASSAGE_MARGIN = 0.05
START_MARGIN = 0.05


class WorldBuilder:
    """The rules that all worlds of one task share."""

    def __init__(self, settings: NavigationSettings) -> None:
        self.settings, self.robot = settings, settings.robot.to_robot()
        self.tolerance = settings.get_goal_tolerance()
        self.start_radius = self.robot.circumscribed_radius + START_MARGIN
        self.passage_radius = self.robot.inscribed_radius + PASSAGE_MARGIN
        if settings.is_test():  # the robot can turn anywhere on the path that is sure to exist
            self.passage_radius = max(self.passage_radius, self.robot.circumscribed_radius)

    def make_starts(
        self,
        poses: np.ndarray,
        goals: np.typing.ArrayLike,
        distances: np.ndarray,
        frames: np.typing.ArrayLike = 0,
    ) -> np.ndarray:
        """Returns `Scene.starts`. `distances` are the path lengths to the goals' centres."""
        shortest = np.maximum(distances - self.tolerance, 0)
        limits = [self.settings.get_step_limit(length) for length in shortest.tolist()]
        goals, frames = np.broadcast_to(goals, (len(poses), 2)), np.broadcast_to(frames, len(poses))
        return np.column_stack([poses, goals, frames, shortest, limits])


class MapWorlds(WorldBuilder):
    """Episodes on one plan that the planner is given, among boxes that it is not."""

    def __init__(self, settings: NavigationSettings, plan: FloorPlan) -> None:
        super().__init__(settings)
        self._plan = plan
        self._clearances = costmap.compute_clearances(plan, self.robot)
        self._free_cells = np.flatnonzero(self._clearances > 0)
        self._clear_cells = np.flatnonzero(self._clearances >= self.start_radius)
        if not len(self._clear_cells):
            raise InputError(
                f"the robot's footprint fits nowhere on the plan: it needs a free circle of "
                f"{2 * self.start_radius:.2f} m; check task.robot and the map's scale"
            )
        self._goals = self._get_marked_points(EXIT)
        if settings.goal:
            plan.get_open_cell(settings.goal, "the goal")
            self._goals = to_metres(plan, plan.to_grid([settings.goal]))
        self._start_points = self._get_marked_points(START)

    def _get_marked_points(self, kind: int) -> np.ndarray:
        return to_metres(self._plan, np.argwhere(self._plan.cells == kind)[:, ::-1] + 0.5)

    def _get_centers(self, cells: np.ndarray) -> np.ndarray:
        return (
            np.column_stack(np.divmod(cells, self._clearances.shape[1]))[:, ::-1] + 0.5
        ) * CELL_SIZE

    @cached_property
    def _grid(self) -> np.ndarray:
        return build_scene_grid(self._plan)

    def sample(self, rng: np.random.Generator) -> World:
        """Returns a test episode. Raises InputError if no start can reach a goal."""
        lengths, density = self.settings.path_lengths, self.settings.box_density
        for attempt in range(MAX_ATTEMPTS):
            # A goal in a small connected region is redrawn, unless the whole plan is that small.
            if world := self.try_sample(rng, lengths, density, 1, attempt >= MAX_ATTEMPTS // 10):
                return world
        raise InputError(
            "no start that the robot fits in has a path to the goal through passages of "
            f"{2 * self.passage_radius:.2f} m; check task.starts, the goal or exits, and task.robot"
        )

    def try_sample(
        self,
        rng: np.random.Generator,
        path_lengths: tuple[float, float],
        box_density: float,
        start_count: int,
        accepts_short_paths: bool = False,
    ) -> World | None:
        """Draws a goal, boxes and then starts that have a path; None if there is no such start."""
        goals, is_random = self._goals, not (len(self._goals) or len(self._start_points))
        if not len(goals):
            goals = self._get_centers(rng.choice(self._clear_cells, 1))
        box_count = round(box_density * len(self._free_cells) * CELL_SIZE**2)
        boxes = obstacles.generate_boxes(
            rng, self._get_centers(rng.choice(self._free_cells, box_count))
        )
        if len(goals) == 1:  # no box covers the goal
            gaps = np.linalg.norm(boxes[:, :2] - goals, axis=1) - np.hypot(*boxes[:, 2:4].T)
            boxes = boxes[gaps > self.passage_radius]
        clearances = self._clearances.copy()
        costmap.stamp_boxes(clearances, boxes, costmap.get_max_clearance(self.robot))
        field = CostField(clearances, goals, self.tolerance, self.passage_radius, False)
        is_far_allowed = len(self._goals) or len(self._start_points)
        field.expand(math.inf if is_far_allowed else path_lengths[1])
        cells = field.get_settled_cells()
        if len(self._start_points):
            columns, rows = (self._start_points / CELL_SIZE).astype(int).T
            cells = np.intersect1d(cells, rows * clearances.shape[1] + columns)
        cells = cells[clearances.ravel()[cells] >= self.start_radius]
        distances, min_length = field.values.ravel()[cells], 0.0
        if not (len(self._goals) and len(self._start_points)):
            min_length = path_lengths[0]
            if accepts_short_paths or not is_random:
                min_length = min(min_length, distances.max(initial=0) / 2)
        if not len(candidates := np.flatnonzero(distances >= max(min_length, self.tolerance))):
            return None
        chosen = rng.choice(candidates, start_count)
        positions = self._get_centers(cells[chosen])
        goal = goals[0] if len(goals) == 1 else _find_nearest_goal(field, positions[0], goals)
        poses = np.column_stack([positions, rng.uniform(-math.pi, math.pi, start_count)])
        starts = self.make_starts(poses, goal, distances[chosen])
        scene = Scene(starts, self._grid, float(self._plan.cell_size), boxes)
        scene = scene._replace(distances=field.values, known_clearances=self._clearances)
        return World(scene, self._plan)


def _find_nearest_goal(field: CostField, start: np.ndarray, goals: np.ndarray) -> np.ndarray:
    path = np.tile(start, (len(field.get_settled_cells()) + 1, 1))
    count = costmap.trace_path(field.values, *start, field.source_radius, path[1:])
    return goals[np.linalg.norm(goals - path[count], axis=1).argmin()]


class GeneratedWorlds(WorldBuilder):
    """Worlds of the kinds in `settings.worlds`. The kind `map` is a window of one of `plans`."""

    def __init__(self, settings: NavigationSettings, plans: list[FloorPlan]) -> None:
        super().__init__(settings)
        self._plans, self._scale = plans, obstacles.get_world_scale(self.robot)
        self._weights = {kind: settings.worlds[kind] for kind in sorted(settings.worlds)}
        if not plans:
            self._weights.pop("map", None)
        if not sum(self._weights.values()):
            raise InputError("worlds needs a positive frequency; that of `map` needs a --map")
        self._start_count = 1 if settings.is_test() else TRAINING_START_COUNT
        # The user's coordinates do not apply to a generated plan.
        self._plain_settings = settings.model_copy(update={"goal": None})

    def sample(self, rng: np.random.Generator) -> World:
        weights = np.array(list(self._weights.values()))
        kind = list(self._weights)[rng.choice(len(weights), p=weights / weights.sum())]
        for attempt in range(MAX_ATTEMPTS):
            world = self._try_crowd(rng) if kind == "crowd" else self._try_plan(rng, kind, attempt)
            if world:
                return world
        raise InputError(f"the robot fits no path in a generated world of the kind '{kind}'")

    def _try_plan(self, rng: np.random.Generator, kind: str, attempt: int) -> World | None:
        if kind == "map":
            plan = obstacles.crop_plan(
                rng, self._plans[rng.integers(len(self._plans))], self._scale
            )
        else:
            generate = obstacles.generate_clutter if kind == "clutter" else obstacles.generate_rooms
            # The scale varies, so that passages have all widths and not only whole cells'.
            plan = generate(rng, self._scale * rng.uniform(0.9, 1.15))
        try:
            worlds = MapWorlds(self._plain_settings, plan)
        except InputError:
            return None
        lengths = (GENERATED_PATH_LENGTHS[0] * self._scale, GENERATED_PATH_LENGTHS[1] * self._scale)
        box_density = rng.uniform(0, 0.05 if kind == "clutter" else 0.15)
        accepts_short_paths = attempt >= MAX_ATTEMPTS // 2
        world = worlds.try_sample(rng, lengths, box_density, self._start_count, accepts_short_paths)
        if not world:
            return None
        scene = world.scene
        if self.settings.is_test():
            if kind == "clutter":
                scene = scene._replace(known_clearances=scene.known_clearances[:0, :0].copy())
        elif kind != "clutter" or rng.random() < 0.92:  # the rest has no map, and a straight path
            goal, radius = scene.starts[:1, 3:5].copy(), self.robot.inscribed_radius
            known = scene.known_clearances
            if rng.random() < 0.85:  # its boxes are on the map
                costmap.stamp_boxes(known, scene.boxes, costmap.get_max_clearance(self.robot))
            field = CostField(known, goal, self.tolerance, radius, is_inflated=True)
            field.expand()
            scene = scene._replace(path_costs=field.values)
        return world._replace(scene=scene)

    def _try_crowd(self, rng: np.random.Generator) -> World | None:
        """An open floor, perhaps with boxes, or a corridor. Nothing in it is mapped."""
        period, count, center = self.robot.period, 4 * self._start_count, OPEN_FLOOR_SIDE / 2
        half_extents, boxes = rng.uniform((5, 3), (9, 8)), np.zeros((0, 6))
        angles = rng.uniform(-math.pi, math.pi, count)
        positions = rng.uniform(3.5, 6, (count, 1)) * np.column_stack(
            [np.cos(angles), np.sin(angles)]
        )
        if (layout_draw := rng.random()) < 0.12:
            half_extents[1] = rng.uniform(1.2, 2.5) * self._scale
            half_width = half_extents[1] + 0.6
            boxes = np.array([(0, side * half_width, 12, 0.1, 1, 0) for side in (-1, 1)], float)
            positions[:, 0] = np.sign(positions[:, 0]) * np.linalg.norm(positions, axis=1)
            positions[:, 1] = rng.uniform(-1, 1, count) * half_extents[1]
        elif layout_draw < 0.25:
            boxes = obstacles.generate_boxes(rng, rng.uniform(-5, 5, (rng.integers(2, 9), 2)))
        people = crowds.generate_crowd(rng, half_extents, round(CROWD_SECONDS / period), period)
        frames = rng.integers(len(people) * 2 // 3, size=count)
        gaps = np.linalg.norm(people[frames, :, :2] - positions[:, None], axis=2).min(axis=1)
        is_clear = gaps > crowds.MIN_START_DISTANCE * 0.75 + self.robot.circumscribed_radius
        margin = max(self.start_radius - self.robot.inscribed_radius, 0.25)  # for any heading
        for index in np.flatnonzero(is_clear) if len(boxes) else ():
            is_clear[index] = all(
                compute_static_clearance(NO_GRID, 1.0, boxes, self.robot, (x, y, 0.0), 9.0) > margin
                for x, y in (positions[index], -positions[index])
            )
        if not is_clear.any():
            return None
        positions, frames = positions[is_clear], frames[is_clear]
        yaws = np.arctan2(-positions[:, 1], -positions[:, 0])
        yaws += rng.uniform(-math.pi, math.pi, len(yaws)) * (rng.random(len(yaws)) < 0.15)
        poses, lengths = np.column_stack([center + positions, yaws]), 2 * np.hypot(*positions.T)
        starts = self.make_starts(poses, center - positions, lengths, frames)[: self._start_count]
        people[..., :4] += center
        boxes[:, :2] += center
        frame_starts = np.arange(len(people) + 1) * people.shape[1]
        scene = Scene(starts, boxes=boxes, people=people.reshape(-1, 5), frame_starts=frame_starts)
        return World(scene, make_open_floor())


class RecordedCrowdWorlds(WorldBuilder):
    """Crossings of a recorded crowd, through the median of its positions."""

    def __init__(self, settings: NavigationSettings, tracks: list[np.ndarray]) -> None:
        super().__init__(settings)
        median = np.median(np.concatenate(tracks)[:, 1:], axis=0)
        shift, self._plan = (0, *(OPEN_FLOOR_SIDE / 2 - median)), make_open_floor(tuple(median))
        self._people, self._frame_starts = crowds.resample_tracks(
            [track + shift for track in tracks], self.robot.period
        )

    def sample(self, rng: np.random.Generator) -> World:
        frame_starts, center = self._frame_starts, OPEN_FLOOR_SIDE / 2
        frame_count, window = (
            len(frame_starts) - 1,
            round(RECORDED_PEOPLE_SECONDS / self.robot.period),
        )
        last_frame = max(frame_count - self.settings.get_step_limit(0), 0)
        for _ in range(50 * MAX_ATTEMPTS if frame_count else 0):
            frame, yaw = int(rng.integers(last_frame + 1)), rng.uniform(-math.pi, math.pi)
            offset = CROSSING_LENGTH / 2 * np.array([math.cos(yaw), math.sin(yaw)])
            people = self._people[frame_starts[frame] : frame_starts[frame + 1], :2]
            gap = np.linalg.norm(people - (center - offset), axis=1).min(initial=math.inf)
            person_frames = frame_starts[min(frame + window, frame_count)] - frame_starts[frame]
            if gap >= crowds.MIN_START_DISTANCE and person_frames >= MIN_RECORDED_PEOPLE * window:
                pose, length = np.array([[*center - offset, yaw]]), np.array([CROSSING_LENGTH])
                starts = self.make_starts(pose, center + offset, length, frame)
                scene = Scene(starts, people=self._people, frame_starts=frame_starts)
                return World(scene, self._plan)
        raise InputError(
            f"no crossing has {MIN_RECORDED_PEOPLE} people on average for its first "
            f"{RECORDED_PEOPLE_SECONDS:g} s, and nobody within {crowds.MIN_START_DISTANCE:g} m of "
            "its start; times must be in seconds, and positions in metres"
        )


def build_scenario_world(settings: NavigationSettings, scenario: Scenario) -> World:
    """Returns the one episode of a scenario, whose map the planner is not given."""
    builder, plan = WorldBuilder(settings), scenario.plan
    with prefix_errors(scenario.name):
        if plan.origin is None:
            raise InputError("the map has no scale; a scenario needs a ROS map")
        start, goal = to_metres(plan, plan.to_grid([scenario.start[:2], scenario.goal]))
        pose, robot = (*map(float, start), scenario.start[2] - plan.origin[2]), builder.robot
        scene = Scene(np.empty((0, 8)), build_scene_grid(plan), float(plan.cell_size))
        if (
            compute_static_clearance(scene.grid, scene.cell_size, scene.boxes, robot, pose, 0.1)
            <= 0
        ):
            raise InputError("the robot's footprint overlaps a wall at the start")
        clearances, radius = costmap.compute_clearances(plan, robot), robot.inscribed_radius
        field = CostField(clearances, goal[None], builder.tolerance, radius, is_inflated=False)
        field.expand()
        x, y = costmap.find_path_start(clearances, radius, *pose[:2])
        if (distance := field.values[int(y / CELL_SIZE), int(x / CELL_SIZE)]) == math.inf:
            raise InputError("the robot fits through no path from the start to the goal")
    starts = builder.make_starts(np.array([pose]), goal, np.array([distance]))
    scene = scene._replace(starts=starts, distances=field.values)
    return World(scene, plan, scenario.reference_length)
