"""The human-readable summary of each command's result.

`wayout --help` imports this module, so each function imports what it needs.
"""

import shlex
from pathlib import Path
from typing import Any

# By metric name: its label and number format.
METRIC_FORMATS = {
    "episodes": ("episodes", ","),
    "success_rate": ("success", ".1%"),
    "false_report_rate": ("false reports", ".1%"),
    "death_rate": ("deaths", ".1%"),
    "collision_rate": ("collisions", ".1%"),
    "timeout_rate": ("time-outs", ".1%"),
    "barn_score": ("BARN score", ".4f"),
    "mean_seconds": ("time of successes (s)", ",.2f"),
    "min_clearance": ("min. clearance (m)", ".3f"),
    "mean_angular_acceleration": ("angular accel. (rad/s2)", ".2f"),
    "spl": ("SPL", ".3f"),
    "shortest_rate": ("shortest routes", ".1%"),
    "mean_return": ("mean return", ",.2f"),
    "mean_steps": ("mean steps of successes", ",.1f"),
    "unreachable_fraction": ("unreachable area", ".1%"),
}
STOP_REASONS = {
    "steps": "the step limit",
    "episodes": "the episode limit",
    "seconds": "the time limit",
    "quality": "stop.quality",
}
MAX_PRINTED_WAYPOINTS = 12

type Result = dict[str, Any]
"""What a command prints with `--json`."""


def print_training(result: Result) -> None:
    print(
        f"Trained for {result['env_steps']:,} steps and {result['episodes']:,} episodes in "
        f"{result['train_seconds']:,.0f} s, and reached {STOP_REASONS[result['stopped_by']]}.\n"
        f"The saved policy, from step {result['best_env_steps']:,}, on test episodes:"
    )
    print_evaluation(result["evaluation"])
    _print_next_steps(result, result["run_dir"])


def print_sweep(result: Result) -> None:
    from wayout.platform.training.progress import make_plain_console
    from wayout.platform.tuning.table import build_trial_table

    make_plain_console(stderr=False).print(build_trial_table(result["trials"], result["metric"]))
    best = result["best"]
    print(f"\nThe best is trial {best['trial']}. Its policy, on test episodes:")
    print_evaluation(best["evaluation"])
    _print_next_steps(result, f"{result['run_dir']}/best")
    if "://" not in best["spec"]:
        _print_rows([("Train it again", f"wayout train {shlex.quote(_relativize(best['spec']))}")])


def print_resumed(result: Result) -> None:
    {"run": print_training, "sweep": print_sweep}[result["kind"]](result)


def print_evaluation(metrics: Result) -> None:
    from wayout.algos.core.episode_metrics import INFO_METRIC_PREFIX

    formats = METRIC_FORMATS | {
        name: (name, ",.4g") for name in metrics if name.startswith(INFO_METRIC_PREFIX)
    }
    _print_rows(
        [
            (label, format(metrics[name], number_format))
            for name, (label, number_format) in formats.items()
            if metrics.get(name) is not None
        ]
    )


def print_comparison(result: Result) -> None:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    from wayout.platform.evaluation.comparison_table import format_comparison_rows
    from wayout.platform.training.progress import make_plain_console

    header, *rows = format_comparison_rows(result["agents"])
    table = Table(*header[:-1], box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for name, *cells, _ in rows:
        table.add_row(Text(name), *map(_wrap_interval, cells))
    console = make_plain_console(stderr=False)
    for column in table.columns:  # only headers may wrap, since a split number would be misread
        words = " ".join(map(str, [column.header, *column.cells])).split()
        column.min_width = max(map(len, words))
    table_width = sum((column.min_width or 0) + 1 for column in table.columns)
    console.width = max(console.width, table_width)
    print(f"Means over {result['episodes']:,} episodes, with 95% intervals below them:")
    console.print(table, crop=False)
    print("\nWhat each one knows:")
    _print_rows([(row[0], row[-1]) for row in rows])
    print(f"\nTables and plots are in {_relativize(result['run_dir'])}, and in MLflow.")


def _wrap_interval(cell: str) -> str:
    """Reformats `mean (low to high)` as `mean` above `low..high`."""
    return cell.replace(" (", "\n").replace(" to ", "..")[:-1] if "(" in cell else cell


def print_route(result: Result) -> None:
    if result["success"]:
        print(f"Length {result['length']:.3f}, over {len(result['waypoints']):,} waypoints.")
    else:
        print(f"FAILED: {result['outcome']}.")
    if 0 < len(result["waypoints"]) <= MAX_PRINTED_WAYPOINTS:
        print("Waypoints:", *(f"{x:g},{y:g}" for x, y in result["waypoints"]))
    elif result["waypoints"]:
        print(f"Waypoints: {_relativize(result['picture']).removesuffix('.png')}.json")
    print(f"Picture: {_relativize(result['picture'])}")


def print_scenario(result: Result) -> None:
    for length in result["lengths"]:
        print("no route" if length is None else f"{length:.8f}")


def print_rescue(result: Result) -> None:
    from wayout.platform.inference.rescue import format_report

    print(format_report(result), end="\n\n")
    _print_rows([(key.title(), _relativize(result[key])) for key in ("picture", "animation")])


def print_fields(result: Result) -> None:
    _print_rows([(key.replace("_", " "), str(value)) for key, value in result.items()])


def _print_next_steps(result: Result, output_directory: str) -> None:
    from wayout.common.imports import format_allow_options
    from wayout.platform.tracking.store import is_server, redact_password, resolve_tracking_uri

    uri, ui_command = result["tracking_uri"], "wayout ui"
    if uri != redact_password(resolve_tracking_uri()):
        ui_command = f"MLFLOW_TRACKING_URI={shlex.quote(uri)} {ui_command}"
    evaluate_command = ["wayout", "evaluate", _relativize(result["run_dir"])]
    evaluate_command += format_allow_options(result["user_modules"])
    print("\nNext:")
    _print_rows(
        [
            ("Curves", uri if is_server(uri) else ui_command),
            ("Pictures", f"{_relativize(output_directory)}/pictures"),
            ("Score it again", shlex.join(evaluate_command)),
        ]
    )


def _relativize(location: str) -> str:
    path = Path(location)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else location


def _print_rows(rows: list[tuple[str, str]]) -> None:
    for label, value in rows:
        print(f"  {label:<24} {value}")
