"""Arguments and options that several commands take."""

from typing import Annotated, Literal

from typer import Argument, Option

Overrides = Annotated[
    list[str] | None,
    Argument(metavar="[KEY=VALUE]...", help="Overrides of spec keys, such as algorithm.lr=1e-4."),
]
Map = Annotated[
    str | None,
    Option(
        "--map",
        metavar="FILE",
        help="A text plan, image, Moving AI map or ROS YAML; for any-building, also a directory.",
    ),
]
Exits = Annotated[
    list[str] | None,
    Option(
        "--exit",
        metavar="X,Y",
        help="Add an exit: metres on a ROS map, else column,row from the upper left. Repeatable.",
    ),
]
MapYaw = Annotated[
    Literal["apply", "ignore"] | None,
    Option("--map-yaw", help="Whether the yaw of a ROS map's origin rotates it. Nav2 ignores it."),
]
Episodes = Annotated[
    int | None, Option("--episodes", metavar="N", help="By default, evaluation.final_episodes.")
]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The random seed.")]
Out = Annotated[
    str | None,
    Option("--out", metavar="DIR", help="A new directory, or s3://BUCKET/PREFIX, for the results."),
]
AllowImports = Annotated[
    list[str] | None,
    Option(
        "--allow-import",
        metavar="MODULE",
        help="Import this module of yours if a stored run or policy names it. Repeatable.",
    ),
]
InitFrom = Annotated[
    str | None,
    Option(
        "--init-from",
        metavar="RUN",
        help="Fine-tune: start from the weights of a run, sweep or policy directory, or runs:/ID.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
