from pathlib import Path

import pytest
from toy_envs import make_guess_spec

import wayout
from wayout.platform.config.loader import list_presets, load_spec, parse_overrides, store_spec


@pytest.mark.parametrize("name", list_presets())
def test_stored_preset_round_trips(name, tmp_path):
    store_spec(load_spec(name), tmp_path)
    assert load_spec(tmp_path / "spec.yaml") == load_spec(name)


def test_spec_inherits_from_base_and_resolves_map_relative_to_its_file(tmp_path):
    Path("specs").mkdir()
    Path("specs/mine.yaml").write_text("base: maze\ntask: {map: a.txt}\nalgorithm: {lr: 1e-4}")
    spec = load_spec("specs/mine.yaml", parse_overrides(["stop.steps=1e3"], exits=["1,2"], seed=3))
    assert (spec.name, spec.seed, spec.stop.steps) == ("mine", 3, 1000)
    assert (spec.task.map, spec.task.exits) == (tmp_path / "specs/a.txt", [(1, 2)])
    assert (spec.algorithm.lr, spec.algorithm.gamma) == (1e-4, load_spec("maze").algorithm.gamma)


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        ("mase", [], "did you mean 'maze'"),
        ("maze", ["algorithm.gama=0.9"], "algorithm: unknown key 'gama'; did you mean 'gamma'"),
        ("maze", ["lr=0.1"], "did you mean 'algorithm.lr'"),
        ("maze", ["algorithm.gamma=1.5"], "algorithm.gamma: should be less than or equal to 1"),
        ("maze", ["algorithm.lr=.nan"], "algorithm.lr: should be a finite number"),
        ("maze", ["stop.steps=null"], "might never end"),
        ("maze", ["stop.quality.info/cost=1"], "needs 'cost' in task.info_metrics"),
        ("maze", ["stop.steps"], "expected KEY=VALUE"),
        ("maze", ["task.map=none.txt"], "none.txt: no such file"),
        ("maze", ["task.exits=0,1"], "exit 0,1 is in a wall"),
        ("maze", ["task.exits=9,9"], "off the plan"),
        ("maze", ["algorithm.name=ddpg"], "ddpg needs bounded continuous actions"),
        ("maze", ["resources.runners=5000"], "needs 5000 CPUs"),
        ("maze", ["algorithm.replay_size=1e13"], "replay_size needs"),
        ("fire-paper", ["algorithm.replay_size=1e9"], "replay_size needs 10,032.0 GB"),
        ("fire-paper", ["algorithm.conv=[[8, 101, 1]]"], "kernel is wider than its 100 pixels"),
        ("maze", ["algorithm.conv=[[8, 2, 1]]"], "conv needs an image"),
        ("fire", ["task.mission=false"], "rescue needs the fire task, with task.mission"),
        ("maze", ["tracking.uri=./mlruns"], "expected an MLflow server"),
        ("maze", ["tracking.uri=http://me:secret@host"], "put a password in the environment"),
        ("cartpole", ["task.name=Nothing-v0"], "no task or Gymnasium id"),
        ("cartpole", ["task.arguments.wind=1"], "task.arguments"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(spec, overrides, message):
    with pytest.raises(wayout.InputError, match=message):
        wayout.train(spec, overrides)
    assert not list(Path().iterdir())


def test_quality_replaces_base_quality_and_overrides_add_or_remove_thresholds():
    assert load_spec({"base": "maze", "stop": {"quality": {"spl": 0.9}}}).stop.quality == {
        "spl": 0.9
    }
    overrides = {"stop.quality.spl": 0.9}
    assert load_spec("maze", overrides).stop.quality.keys() == {"spl", "shortest_rate"}
    assert not load_spec("maze", {"stop.quality.shortest_rate": None}).stop.quality


def test_used_output_directory_is_not_modified():
    Path("out").mkdir()
    Path("out/run.json").write_text("mine")
    with pytest.raises(wayout.InputError, match="already holds a run"):
        wayout.train(make_guess_spec(), out="out")
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]


@pytest.mark.parametrize("trained_map", ["old.txt", None])
def test_coordinates_are_dropped_for_another_map(trained_map, tmp_path):
    Path("old.txt").write_text("....")
    Path("new.txt").write_text("...E")
    overrides = parse_overrides(["task.dangers=1,0"], trained_map, ["0,0"])
    store_spec(load_spec("maze", overrides), tmp_path)
    moved = load_spec("spec.yaml", parse_overrides(map="new.txt")).task
    assert (moved.exits, moved.dangers) == ([], [])
    assert load_spec("spec.yaml", parse_overrides([], "new.txt", ["2,0"])).task.exits == [(2, 0)]
    assert load_spec({"base": "spec.yaml", "task": {"map": "new.txt"}}).task.exits == []


def test_coordinates_are_kept_for_the_same_map(tmp_path):
    Path("old.txt").write_text("....")
    without_map = {"base": "maze", "task": {"exits": "0,0"}}
    store_spec(load_spec(without_map, parse_overrides(map="old.txt")), tmp_path)
    assert load_spec("spec.yaml", parse_overrides(map="old.txt")).task.exits == [(0, 0)]


@pytest.mark.parametrize(
    ("overrides", "exits", "expected"),
    [
        ([], ["1,0"], [(0, 0), (1, 0)]),
        ([], (1, 0), [(0, 0), (1, 0)]),
        (["task.exits=1,0"], None, [(1, 0)]),
        (["task.exits=[]"], ["1,0"], [(1, 0)]),
    ],
)
def test_exit_option_adds_and_exits_key_replaces(overrides, exits, expected):
    spec = {"base": "maze", "task": {"exits": [0, 0]}}
    assert load_spec(spec, parse_overrides(overrides, exits=exits)).task.exits == expected


def test_unknown_key_lists_valid_keys_beside_suggestion():
    with pytest.raises(wayout.InputError, match=r"did you mean 'steps'\?.*episodes, seconds"):
        load_spec("maze", {"stop.step": 1})
