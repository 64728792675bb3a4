"""The commands. Each imports its implementation when it runs, so help and errors are fast."""

import os
import sys
from typing import Annotated, Any

from typer import Argument, Option, Typer

import wayout
from wayout.common.errors import EXIT_FAILED, InputError
from wayout.platform.cli import summaries
from wayout.platform.cli.options import (
    AllowImports,
    Episodes,
    Exits,
    InitFrom,
    Json,
    Map,
    MapYaw,
    Out,
    Overrides,
    Seed,
)
from wayout.platform.cli.output import exit_on_error, run_and_print
from wayout.platform.cli.summaries import Result

AGENT_HELP = (
    "A run, sweep or policy directory, runs:/ID, a baseline's name, your own agent class as "
    "module:Name, or FILE.onnx."
)

app = Typer(
    help="Train, tune and compare navigation policies for emergencies, on your own floor plan.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.command()
def presets(name: Annotated[str | None, Argument(metavar="[NAME]")] = None) -> None:
    """List the presets, or print one as a spec to edit."""
    from wayout.platform.config.loader import get_preset_path, list_presets

    with exit_on_error():
        if name:
            print(get_preset_path(name).read_text(), end="")
        else:
            for preset in list_presets():
                summary = get_preset_path(preset).read_text().splitlines()[0].removeprefix("# ")
                print(f"{preset:<22}{summary}")


@app.command()
def train(
    spec: Annotated[str, Argument(metavar="SPEC", help="A preset's name, or a YAML file.")],
    overrides: Overrides = None,
    map: Map = None,
    exits: Exits = None,
    seed: Seed = None,
    init_from: InitFrom = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Train a policy, and track the run in MLflow."""
    options: dict[str, Any] = {"map": map, "exits": exits, "seed": seed, "out": out}
    run_and_print(
        lambda: wayout.train(spec, overrides or (), init_from=init_from, **options),
        summaries.print_training,
        as_json,
    )


@app.command()
def sweep(
    spec: Annotated[str, Argument(metavar="FILE", help="A spec with a `sweep` section.")],
    overrides: Overrides = None,
    map: Map = None,
    exits: Exits = None,
    seed: Seed = None,
    init_from: InitFrom = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Search over a spec's settings with Ray Tune."""
    options: dict[str, Any] = {"map": map, "exits": exits, "seed": seed, "out": out}
    run_and_print(
        lambda: wayout.sweep(spec, overrides or (), init_from=init_from, **options),
        summaries.print_sweep,
        as_json,
    )


@app.command()
def resume(
    run: Annotated[str, Argument(metavar="DIR", help="The directory of a run or a sweep.")],
    overrides: Overrides = None,
    trust_pickles: Annotated[
        bool, Option("--trust-pickles", help="Read stock RLlib's checkpoints, which can run code.")
    ] = False,
    allow_imports: AllowImports = None,
    as_json: Json = False,
) -> None:
    """Continue a run or a sweep.

    A higher limit extends a finished one: stop.steps=2000000, or sweep.trials=40.
    """
    run_and_print(
        lambda: wayout.resume(run, overrides or (), trust_pickles=trust_pickles),
        summaries.print_resumed,
        as_json,
        allow_imports,
    )


@app.command()
def submit(
    command: Annotated[list[str], Argument(metavar="-- train|sweep|resume ...")],
    address: Annotated[
        str, Option(metavar="URL", help="The cluster's dashboard, such as http://head:8265.")
    ],
    wait: Annotated[
        bool, Option(help="Follow the log and exit with the job's status, or print the job's id.")
    ] = True,
) -> None:
    """Run a command on a Ray cluster.

    It needs MLFLOW_TRACKING_URI, an --out that every node can reach, and the cluster's token in
    RAY_AUTH_TOKEN or ~/.ray/auth_token.
    """
    from typer.main import get_group

    from wayout.platform.cluster.submit import submit_command

    with exit_on_error():
        name, *arguments = command
        if name not in ("train", "sweep", "resume"):
            raise InputError(f"a job is train, sweep or resume, not '{name}'")
    context = get_group(app).commands[name].make_context(f"wayout {name}", arguments)
    with exit_on_error():
        sys.exit(submit_command(address, name, context.params, wait))


@app.command()
def evaluate(
    agent: Annotated[str, Argument(metavar="AGENT", help=AGENT_HELP)],
    overrides: Overrides = None,
    spec: Annotated[
        str | None, Option("--spec", metavar="SPEC", help="The task; by default, the policy's own.")
    ] = None,
    episodes: Episodes = None,
    map: Map = None,
    exits: Exits = None,
    seed: Seed = None,
    out: Out = None,
    allow_imports: AllowImports = None,
    as_json: Json = False,
) -> None:
    """Score an agent on test episodes. With --out, also plot its routes."""

    def run_command() -> Result:
        from wayout.platform.config.loader import parse_overrides
        from wayout.platform.evaluation.command import evaluate

        assignments = (overrides or []) + _format_episodes_override(episodes)
        return evaluate(agent, spec, parse_overrides(assignments, map, exits, seed), out)

    run_and_print(run_command, summaries.print_evaluation, as_json, allow_imports)


@app.command()
def compare(
    spec: Annotated[str, Argument(metavar="SPEC", help="The task: a preset, or a YAML file.")],
    arguments: Annotated[list[str], Argument(metavar="AGENT... [KEY=VALUE]...", help=AGENT_HELP)],
    episodes: Episodes = None,
    map: Map = None,
    exits: Exits = None,
    seed: Seed = None,
    out: Out = None,
    allow_imports: AllowImports = None,
    as_json: Json = False,
) -> None:
    """Score agents on the same episodes, with 95% intervals.

    Runs that differ only in their seed are pooled.
    """
    overrides = [value for value in arguments if "=" in value and not os.path.exists(value)]
    agents = [value for value in arguments if value not in overrides]
    overrides += _format_episodes_override(episodes)
    options: dict[str, Any] = {"map": map, "exits": exits, "seed": seed, "out": out}
    run_and_print(
        lambda: wayout.compare(spec, agents, overrides, **options),
        summaries.print_comparison,
        as_json,
        allow_imports,
    )


def _format_episodes_override(episodes: int | None) -> list[str]:
    return [] if episodes is None else [f"evaluation.final_episodes={episodes}"]


@app.command()
def route(
    map: Annotated[str, Option("--map", metavar="FILE", help="The floor plan.")],
    start: Annotated[str | None, Option("--from", metavar="X,Y")] = None,
    goal: Annotated[str | None, Option("--to", metavar="X,Y")] = None,
    scen: Annotated[
        str | None, Option("--scen", metavar="FILE", help="A Moving AI scenario of many queries.")
    ] = None,
    agent: Annotated[
        str, Option("--agent", metavar="AGENT", help="A planner's name, or a trained policy.")
    ] = "astar",
    diagonal: Annotated[
        bool, Option("--diagonal", help="Move to 8 neighbours, not 4, cutting no corner.")
    ] = False,
    radius: Annotated[
        float | None, Option(metavar="R", help="The robot's radius, in the map's units.")
    ] = None,
    heading: Annotated[
        float, Option(metavar="DEGREES", help="A steered robot's initial heading.")
    ] = 0.0,
    map_yaw: MapYaw = None,
    out: Out = None,
    allow_imports: AllowImports = None,
    as_json: Json = False,
) -> None:
    """Find a route between two positions, and plot it. It exits with 1 if the agent fails."""

    def run_command() -> Result:
        from wayout.platform.inference.route import RouteQuery, route

        query = {"map": map, "start": start, "goal": goal, "scen": scen, "map_yaw": map_yaw}
        robot = {"agent": agent, "diagonal": diagonal, "radius": radius, "heading": heading}
        return route(RouteQuery.parse(query | robot, ""), out)

    print_summary = summaries.print_scenario if scen else summaries.print_route
    if run_and_print(run_command, print_summary, as_json, allow_imports).get("success") is False:
        sys.exit(EXIT_FAILED)


@app.command()
def rescue(
    run: Annotated[str, Argument(metavar="RUN", help="A run of `wayout train fire`.")],
    victim: Annotated[
        str | None,
        Option(metavar="X,Y", help="Or random, or none. By default the plan's V, or else random."),
    ] = None,
    smoke: Annotated[
        str | None,
        Option(metavar="LEVEL", help="none, light or heavy; by default, as in training."),
    ] = None,
    seed: Seed = None,
    out: Out = None,
    allow_imports: AllowImports = None,
    as_json: Json = False,
) -> None:
    """Search for a trapped person by camera, and report the route to them.

    It exits with 1 if the search reaches its step limit.
    """
    options: dict[str, Any] = {"victim": victim, "smoke": smoke, "seed": seed or 0}
    result = run_and_print(
        lambda: wayout.rescue(run, **options, out=out),
        summaries.print_rescue,
        as_json,
        allow_imports,
    )
    if not result["is_finished"]:
        sys.exit(EXIT_FAILED)


@app.command()
def export(
    run: Annotated[
        str, Argument(metavar="RUN", help="A run, sweep or policy directory, or runs:/ID.")
    ],
    onnx: Annotated[
        str | None,
        Option("--onnx", metavar="OUT", help="One file, with preprocessing and input signature."),
    ] = None,
    ros2: Annotated[
        str | None,
        Option("--ros2", metavar="DIR", help="A new directory, for a navigation policy's node."),
    ] = None,
    allow_imports: AllowImports = None,
    as_json: Json = False,
) -> None:
    """Write a policy as an ONNX file, or as a ROS 2 package that drives a robot."""

    def run_command() -> Result:
        if onnx is not None and ros2 is None:
            from wayout.platform.inference.onnx_export import export

            return export(run, onnx)
        if ros2 is not None and onnx is None:
            from wayout.platform.inference.ros2_export import export_ros2

            return export_ros2(run, ros2)
        raise InputError("export needs exactly one of --onnx OUT and --ros2 DIR")

    run_and_print(run_command, summaries.print_fields, as_json, allow_imports)


@app.command("map")
def show_map(
    file: Annotated[str, Argument(metavar="FILE")],
    png: Annotated[
        str | None, Option(metavar="OUT", help="Draw the plan, on axes that give X,Y.")
    ] = None,
    exits: Exits = None,
    map_yaw: MapYaw = None,
    as_json: Json = False,
) -> None:
    """Describe a floor plan."""

    def run_command() -> Result:
        from wayout.platform.inference.map_summary import describe_map

        return describe_map(file, exits or [], png, map_yaw or "apply")

    run_and_print(run_command, summaries.print_fields, as_json)


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535, metavar="N")] = 5000) -> None:
    """Serve the MLflow UI for your runs, on this machine only."""
    from wayout.platform.tracking.ui import serve_ui

    with exit_on_error():
        serve_ui(port)
