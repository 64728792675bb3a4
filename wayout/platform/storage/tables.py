"""CSV and Markdown tables, with users' text escaped."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path

from wayout.common.atomic import write_atomically


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape_formula, row) for row in rows)
    write_atomically(path, text.getvalue())


def _escape_formula(value: object) -> object:
    """A spreadsheet would evaluate a string that begins like a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return json.dumps(value) if isinstance(value, list | dict) else value


def format_markdown_table(cells: list[list[str]]) -> str:
    """The first row is the header."""
    # MLflow's tables have no padding, so each cell ends in a wide space.
    header, *rows = ([f"{_escape_markdown(cell)}&emsp;" for cell in row] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _escape_markdown(text: str) -> str:
    return "".join(
        char if char.isalnum() or char in " .,%()-/" else f"&#{ord(char)};" for char in text
    )
