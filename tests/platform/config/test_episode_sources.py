import shutil
from pathlib import Path

import numpy as np
import pytest
from navigation_files import write_pedestrians, write_room, write_scenarios

from wayout.common.errors import InputError
from wayout.platform.config.loader import (
    load_spec,
    parse_overrides,
    prioritize_test_source,
    store_spec,
)
from wayout.platform.config.validation import validate_spec
from wayout.platform.evaluation.evaluator import make_episode_seeds, make_test_seeds
from wayout.platform.tracking.provenance import get_provenance_tags
from wayout.platform.tuning.definition import check_sweep, load_sweep


def load_navigation(*overrides):
    return load_spec("navigation", parse_overrides(overrides))


def load_evaluated_task(source, *overrides):
    return load_spec(source, prioritize_test_source(source, parse_overrides(overrides))).task


def test_file_is_relative_to_its_spec_and_is_not_yaml_in_an_override():
    Path("specs").mkdir()
    Path("specs/spec.yaml").write_text("base: navigation\ntask: {scenarios: a.csv}")
    assert load_spec("specs/spec.yaml").task.scenarios == Path("specs/a.csv").absolute()
    task = load_spec("specs/spec.yaml", parse_overrides(["task.pedestrians=[1] #2.csv"])).task
    assert (task.scenarios, task.pedestrians) == (None, Path("[1] #2.csv").absolute())


@pytest.mark.parametrize("key", ["scenarios", "pedestrians"])
def test_stored_spec_is_self_contained_and_keeps_its_hash(key):
    def get_hash(spec):
        return get_provenance_tags(spec.task)["wayout.test_data_sha256"]

    paths = {"scenarios": write_scenarios(), "pedestrians": write_pedestrians("data/people.csv")}
    spec = load_navigation(f"task.{key}={paths[key]}")
    expected_hash = get_hash(spec)
    store_spec(spec, Path("run"))
    paths[key].write_text(paths[key].read_text().replace("0,", "1,", 1))
    assert get_hash(spec) != expected_hash
    shutil.rmtree("data")
    stored_names = sorted(path.name for path in Path("run").rename("moved").rglob("*"))
    store_spec(load_spec("moved/spec.yaml"), Path("moved"))  # as a resume does
    assert sorted(path.name for path in Path("moved").rglob("*")) == stored_names
    assert get_hash(load_spec("moved/spec.yaml")) == expected_hash


def test_evaluation_plays_the_source_that_it_names():
    write_room("room.yaml")
    spec = load_navigation(f"task.scenarios={write_scenarios()}", "task.map=room.yaml")
    assert spec.task.scenarios and spec.task.map  # training uses both
    store_spec(spec, Path("run"))
    assert load_evaluated_task("run/spec.yaml", "seed=1").scenarios
    for override in ("task.map=room.yaml", "task.goal=3,1", "task.pedestrians=people.csv"):
        assert load_evaluated_task("run/spec.yaml", override).scenarios is None
    task = load_evaluated_task("run/spec.yaml", "task.worlds={crowd: 1}")
    assert (task.scenarios, task.map, task.worlds) == (None, None, {"crowd": 1})
    task = load_evaluated_task("run/spec.yaml", "task.worlds.crowd=1")
    assert task.worlds == spec.task.worlds | {"crowd": 1}
    with pytest.raises(InputError, match=r"task\.pedestrians and task\.map select different"):
        load_evaluated_task("run/spec.yaml", "task.map=room.yaml", "task.pedestrians=people.csv")


def test_scenarios_are_played_equally_often():
    task = load_navigation(f"task.scenarios={write_scenarios()}").task
    seeds = make_test_seeds(task, 0, 30)
    assert np.bincount(seeds % 3).tolist() == [10, 10, 10]
    assert len({*seeds, *make_test_seeds(task, 1, 30)}) == 60
    assert np.array_equal(make_test_seeds(task, 0, 7), seeds[:7])
    assert task.describe_test_episodes([], 30) is None
    assert "use --episodes 33" in task.describe_test_episodes([], 31)
    assert np.array_equal(make_test_seeds(load_spec("maze").task, 0, 7), make_episode_seeds(0, 7))


def test_note_counts_the_plans_that_training_had():
    for width in (20, 21, 22):
        write_room(f"maps/{width}.yaml", width)
    task, trained_task = (load_navigation(f"task.map={x}").task for x in ("maps", "maps/20.yaml"))
    note = task.describe_test_episodes([trained_task], 9)
    assert note == "Playing all of the directory's 3 plans. 1 of them were given to training."
    assert np.bincount(make_test_seeds(task, 0, 9) % 3).tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task.scenarios=people.csv", "people.csv, line 1: expected a header"),
        ("task.robot.radius=1.2", "scenarios.csv, line 2: the robot's footprint"),
        ("algorithm.memory=null", "set task.lidar.training_rays=720"),
    ],
)
def test_validation_refuses_what_only_the_test_episodes_would_reveal(override, message):
    write_pedestrians()
    with pytest.raises(InputError, match=message):
        validate_spec(load_navigation(f"task.scenarios={write_scenarios()}", override), "spec")


def test_sweep_cannot_search_over_test_files():
    section = {"space": {"task.scenarios": {"grid": ["a.csv", "b.csv"]}}}
    with pytest.raises(InputError, match=r"task\.scenarios: defines only test episodes"):
        check_sweep(load_sweep({"base": "navigation", "sweep": section}, {}))


def test_route_explains_how_to_drive_to_a_goal():
    with pytest.raises(InputError, match=r"task\.goal=X,Y"):
        load_navigation().task.get_route_settings(diagonal=False)
