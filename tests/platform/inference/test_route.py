import json
from pathlib import Path

import pytest
from support import PROJECT_ROOT, run_wayout, run_wayout_json

import wayout
from wayout.envs.maps.readers import read_plan
from wayout.platform.cli.summaries import print_route
from wayout.platform.inference.route import RouteQuery, route

MAP = "type octile\nheight 3\nwidth 5\nmap\n...@.\n.@.@.\n...@.\n"


def run_route(**query):
    Path("a.map").write_text(MAP)
    return route(RouteQuery.parse({"map": "a.map"} | query, ""), None)


def test_waypoints_use_map_frame_and_are_plotted():
    office = PROJECT_ROOT / "examples/office/map.yaml"
    result = run_wayout_json("route", "--map", office, "--from", "-1.01,1.51", "--to", "2.99,1.51")
    assert result["length"] == pytest.approx(4)
    assert (result["waypoints"][0], result["waypoints"][-1]) == ([-1.025, 1.525], [2.975, 1.525])
    assert Path(result["picture"]).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("agent", ["astar", "dijkstra"])
def test_scenario_lengths_preserve_file_order(agent):
    rows = ["0 0 2 2", "0 0 4 0", "2 1 2 1"]
    lines = ["version 1", *(f"0\tmy maps/a.map\t5\t3\t{row}\t0" for row in rows)]
    Path("a.scen").write_text("\r\n".join(lines))
    assert run_route(scen="a.scen", agent=agent, diagonal=True) == {"lengths": [4, None, 0]}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"start": "1,1", "goal": "0,0"}, "--from 1,1 is in a wall"),
        ({"start": "0,0"}, "give --from and --to"),
        ({"start": "0,0", "goal": "2,2", "radius": 1}, "does not fit"),
        ({"scen": "other.scen"}, "line 1: is for a map of 9 x 9"),
        ({"scen": "a.map"}, "line 1: expected bucket"),
    ],
)
def test_invalid_query_raises_input_error(query, message):
    Path("other.scen").write_text("0 b.map 9 9 0 0 1 1 1.4")
    with pytest.raises(wayout.InputError, match=message):
        run_route(**query)


def test_policy_reaches_training_exit_and_fails_on_other_goal(store):
    Path("a.map").write_text(MAP)
    starts = {"task.starts": {"rectangle": [[0, 0], [2, 2]]}}
    wayout.train("maze", starts, map="a.map", exits="0,0", out="run")
    result = run_route(start="2,1", goal="0,0", agent="run")
    assert (result["length"], result["waypoints"]) == (3, [[2, 1], [2, 0], [1, 0], [0, 0]])
    query = ("--map", "a.map", "--from", "1,0", "--to", "2,2")
    process = run_wayout("route", *query, "--agent", "run", "--json", fork=True)
    failure = json.loads(process.stdout)
    assert (process.returncode, failure["success"], failure["length"]) == (1, False, None)


def test_planner_reports_unreachable_goal():
    assert run_route(start="0,0", goal="4,0")["outcome"] == "there is no route"


def test_scenario_lengths_are_meters_on_ros_map():
    office = PROJECT_ROOT / "examples/office/map.yaml"
    plan = read_plan(office)
    Path("a.scen").write_text(f"0 map {plan.width} {plan.height} -1.01 1.51 2.99 1.51 0")
    assert run_route(map=office, scen="a.scen") == {"lengths": [pytest.approx(4)]}


def test_summary_prints_result_instead_of_all_waypoints(capsys):
    Path("long.txt").write_text("." * 300)
    print_route(run_route(map="long.txt", start="0,0", goal="299,0"))
    length, waypoints, _ = capsys.readouterr().out.splitlines()
    assert length.startswith("Length 299")
    assert len(json.loads(Path(waypoints.split()[1]).read_text())["waypoints"]) == 300


@pytest.mark.parametrize("agent", ["replan", "wary-replan"])
def test_baseline_routes_on_its_registered_preset(agent):
    result = run_route(start="2,1", goal="0,0", agent=agent)
    assert (result["outcome"], result["length"]) == ("arrived", 3)


@pytest.mark.parametrize(
    ("run", "options", "message"),
    [
        ("pendulum", {}, "has no goal that can be named"),
        ("source", {}, "has no goal that can be named"),
        ("fire", {}, "through `wayout rescue`"),
        ("evacuation-spreading", {}, "depend on a fire"),
        ("any-building", {"diagonal": True}, "only along the plan.s axes"),
    ],
)
def test_task_without_fixed_routes_raises_input_error(run, options, message):
    agent = str(PROJECT_ROOT / "tests/fixtures/version-1" / run)
    with pytest.raises(wayout.InputError, match=f"{run}: .*{message}"):
        run_route(start="2,1", goal="0,0", agent=agent, **options)
