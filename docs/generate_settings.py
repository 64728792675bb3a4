"""Writes settings.md from the settings models and their attribute docstrings. Run `make docs`."""

import ast
import inspect
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from pydantic import JsonValue
from pydantic.fields import FieldInfo

from wayout.algos.registry import ALGORITHMS
from wayout.common.config import Settings
from wayout.envs.core.config import GymnasiumSettings
from wayout.envs.registry import TASKS, get_settings_class
from wayout.platform.config.spec import Spec
from wayout.platform.tuning.settings import SweepSettings

PAGE_PATH = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

This page lists every setting of a [spec](specs.md). A preset overrides some of these defaults:
`wayout presets NAME` prints its values, and a run's `spec.yaml` records every value that it used.
In a key, `[]` stands for an element of a list, and `KEY` for a key of a mapping.

`make docs` generates this page from the settings models. To change it, edit a field's docstring.
"""
REGION_LINK = "[region](tasks.md#exits-danger-and-starts)"
TYPE_NAMES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    Path: "path",
    NoneType: "null",
    JsonValue: "any value",
    Any: "any value",
}


@dataclass(frozen=True)
class Row:
    key: str
    type: str
    default: str
    unit: str
    meaning: str


@cache
def read_attribute_docstrings(model: type) -> dict[str, str]:
    """Returns the docstring of each annotated attribute of `model`, including inherited ones."""
    docstrings = {}
    for base in reversed(model.__mro__):
        if base.__module__.startswith("wayout."):
            for pair in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        docstrings[name] = " ".join(text.split())
    return docstrings


def is_model(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Settings)


def unwrap_type(annotation: object) -> object:
    """Returns `annotation` without any `Annotated` metadata or `type` alias around it."""
    if get_origin(annotation) is Annotated:
        return unwrap_type(get_args(annotation)[0])
    if isinstance(annotation, TypeAliasType) and annotation is not JsonValue:
        return unwrap_type(annotation.__value__)
    return annotation


def format_type(annotation: object) -> str:
    annotation = unwrap_type(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return " or ".join(f"`{value}`" for value in arguments)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(format_type, arguments)))
    if origin is list or (origin is tuple and ... in arguments):
        return f"list of {format_type(arguments[0])}"
    if origin is tuple:
        return f"[{', '.join(map(format_type, arguments))}]"
    if origin is dict:
        return f"mapping to {format_type(arguments[1])}"
    return "section" if is_model(annotation) else TYPE_NAMES[annotation]


def format_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Settings):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def find_nested_models(annotation: object, key: str) -> Iterator[tuple[str, type[Settings]]]:
    """Yields each settings model inside `annotation`, with the key under which it appears."""
    annotation = unwrap_type(annotation)
    if is_model(annotation):
        yield key, annotation
    suffix = {list: "[]", dict: ".KEY"}.get(get_origin(annotation), "")
    for argument in get_args(annotation):
        yield from find_nested_models(argument, key + suffix)


def list_rows(model: type[Settings], prefix: str = "") -> list[Row]:
    """Returns a row for each field of `model` and of its nested models.

    A nested model that appears under several keys is expanded under the first one only.
    """
    rows, expanded_keys = [], {}
    for name, field in model.model_fields.items():
        key, nested_rows = prefix + name, []
        meaning, _, unit = read_attribute_docstrings(model).get(name, "").partition(" Unit: ")
        # The task and the algorithm have their own sections.
        if key not in ("task", "algorithm"):
            for nested_key, nested_model in find_nested_models(field.annotation, key):
                if (first_key := expanded_keys.setdefault(nested_model, nested_key)) == nested_key:
                    nested_rows += list_rows(nested_model, f"{nested_key}.")
                elif meaning:
                    meaning += f" It has the same keys as `{first_key}`."
        type_name, default = format_type(field.annotation), format_default(field)
        if name in getattr(model, "coordinate_keys", ()):
            type_name = type_name.replace("any value", REGION_LINK)
        rows += [Row(key, type_name, default, unit.removesuffix("."), meaning), *nested_rows]
    return rows


def group_rows(models: dict[str, type[Settings]], prefix: str) -> dict[str, list[Row]]:
    """Groups rows under the names of the models that share them, with the widest groups first."""
    names_by_row: dict[Row, list[str]] = {}
    for name, model in models.items():
        for row in list_rows(model, prefix):
            names_by_row.setdefault(row, []).append(name)
    order = list(models)

    def get_sort_key(row: Row) -> tuple[int, list[int]]:
        return -len(names_by_row[row]), [order.index(name) for name in names_by_row[row]]

    return {
        f"Every {prefix[:-1]}" if names == order else ", ".join(names): list(rows)
        for names, rows in groupby(sorted(names_by_row, key=get_sort_key), names_by_row.get)
    }


def list_sections() -> dict[str, dict[str, list[Row]]]:
    """Returns the page's rows by heading and subheading. An empty subheading is omitted."""
    tasks = {f"`{name}`": get_settings_class(name) for name in TASKS}
    tasks["A Gymnasium env"] = GymnasiumSettings
    algorithms = {
        ", ".join(f"`{name}`" for name in names): model
        for model, names in groupby(ALGORITHMS, ALGORITHMS.get)
    }
    return {
        "The spec": {"": list_rows(Spec)},
        "Tasks": group_rows(tasks, "task."),
        "Algorithms": group_rows(algorithms, "algorithm."),
        "Sweeps": {"": list_rows(SweepSettings, "sweep.")},
    }


def format_table(rows: list[Row]) -> str:
    lines = ["| Key | Type | Default | Unit | Meaning |", "|---|---|---|---|---|"]
    for row in rows:
        cells = (f"`{row.key}`", row.type, row.default, row.unit, row.meaning)
        lines.append(f"| {' | '.join(cell.replace('|', '\\|') for cell in cells)} |")
    return "\n".join(lines) + "\n"


def render_page() -> str:
    blocks = [INTRODUCTION]
    for heading, groups in list_sections().items():
        blocks.append(f"## {heading}\n")
        if len(groups) > 1:
            blocks.append(f"Each table applies to the {heading.lower()} that its heading names.\n")
        for subheading, rows in groups.items():
            if subheading:
                blocks.append(f"### {subheading}\n")
            blocks.append(format_table(rows))
    return "\n".join(blocks)


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
