"""Moving AI scenario files: start and goal pairs for path planning."""

from pathlib import Path

from wayout.common.errors import InputError
from wayout.common.files import read_text
from wayout.envs.maps.floor_plan import Cell, FloorPlan

MAX_BYTES = 20_000_000


def read_scenario(path: Path, plan: FloorPlan) -> list[tuple[Cell, Cell]]:
    """Returns each query's start and goal cell. The file's x and y are the plan's X,Y."""
    queries = []
    for line_number, line in enumerate(read_text(path, MAX_BYTES).splitlines(), start=1):
        if not (fields := line.split()) or fields[0].lower() == "version":
            continue
        location = f"{path}, line {line_number}"
        try:
            # Indexed from the right, since the map's name may contain spaces.
            width, height, *endpoints = map(float, fields[2:][-7:-1])
            start_x, start_y, goal_x, goal_y = endpoints
        except ValueError:
            raise InputError(
                f"{location}: expected bucket, map, width, height, start x and y, "
                "goal x and y, length"
            ) from None
        if (width, height) != (plan.width, plan.height):
            raise InputError(f"{location}: is for a map of {width:g} x {height:g}, not this one")
        start = plan.get_open_cell((start_x, start_y), f"{location}: start")
        queries.append((start, plan.get_open_cell((goal_x, goal_y), f"{location}: goal")))
    if not queries:
        raise InputError(f"{path}: contains no query")
    return queries
