"""Rewrites single rows of the tables in docs/, so that any row can be measured alone."""

from pathlib import Path
from typing import Any

from wayout.platform.evaluation.comparison_table import COLUMNS, format_comparison_rows

PROJECT_ROOT = Path(__file__).parents[1]


def write_row(page: str, label: str, *cells: str) -> None:
    """Replaces the cells that follow `label` in docs/`page`. Any further cells are kept."""
    path = PROJECT_ROOT / "docs" / page
    lines = path.read_text().splitlines()
    (line_index,) = [index for index, line in enumerate(lines) if line.startswith(f"| {label} |")]
    kept_cells = [cell.strip() for cell in lines[line_index].split("|")[2 + len(cells) : -1]]
    lines[line_index] = f"| {' | '.join((label, *cells, *kept_cells))} |"
    path.write_text("\n".join(lines) + "\n")
    print(lines[line_index], flush=True)


def write_comparison(
    comparison: dict[str, Any], prefix: str, *keys: str, includes_time: bool = True
) -> None:
    """Writes a row of docs/results.md per agent, with the `wayout compare` columns in `keys`."""
    headings, *lines = format_comparison_rows(comparison["agents"])
    for row, line in zip(comparison["agents"], lines, strict=True):
        cells = [line[headings.index(COLUMNS[key][0])] for key in keys]
        time_cells = [f"{row['ms_per_decision']:.2f}"] * includes_time
        write_row("results.md", f"{prefix}{row['agent']}", *cells, *time_cells)


def format_range(values: list[float], format_spec: str) -> str:
    low, high = format(min(values), format_spec), format(max(values), format_spec)
    return low if low == high else f"{low} to {high}"
