"""Users' classes, named as `module:Name`, and which of their modules may be imported.

Importing a module runs its code. A module that the user names in a command is imported. One that
only a stored run or policy names is imported only if the user allows it.
"""

import importlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any

from pydantic import AfterValidator

from wayout.common.errors import InputError, format_suggestion

ALLOW_IMPORTS_VARIABLE = "WAYOUT_ALLOW_IMPORTS"
_DOTTED_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_IMPORT_PATH = re.compile(f"{_DOTTED_NAME}:{_DOTTED_NAME}")

_allowed_modules: ContextVar[frozenset[str]] = ContextVar("allowed_modules", default=frozenset())


def is_import_path(value: object) -> bool:
    """Returns whether `value` is a string of the form `module:Name`."""
    return isinstance(value, str) and _IMPORT_PATH.fullmatch(value) is not None


def validate_import_path(import_path: str) -> str:
    if not is_import_path(import_path):
        raise InputError(f"expected module:Name, such as my_module:MyClass, got '{import_path}'")
    return import_path


ImportPath = Annotated[str, AfterValidator(validate_import_path)]
"""The type of a `module:Name` setting. Validation checks its form and imports nothing."""


def get_module_name(import_path: str) -> str:
    return import_path.partition(":")[0]


def find_named_modules(value: object) -> set[str]:
    """Returns the module of each `module:Name` string in nested mappings and lists."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return {module for item in value for module in find_named_modules(item)}
    return {get_module_name(str(value))} if is_import_path(value) else set()


def import_object(import_path: str) -> Any:
    """Returns the object that `module:Name` refers to, or raises InputError with the cause."""
    module_name, _, qualified_name = validate_import_path(import_path).partition(":")
    try:
        target = importlib.import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and _is_within(module_name, error.name or ""):
            raise InputError(
                f"{import_path}: no module named '{error.name}'; install it, or put it in the "
                "current directory or on PYTHONPATH"
            ) from None
        raise InputError(
            f"{import_path}: importing '{module_name}' raised {type(error).__name__}: {error}"
        ) from error
    for name in qualified_name.split("."):
        if not hasattr(target, name):
            classes = [key for key, value in vars(target).items() if isinstance(value, type)]
            hint = f"; {format_suggestion(name, classes)}" if classes else ""
            raise InputError(f"{import_path}: '{module_name}' does not define '{name}'{hint}")
        target = getattr(target, name)
    return target


@contextmanager
def allow_modules(modules: Iterable[str]) -> Iterator[None]:
    """Within the block, stored runs and policies may name `modules` and their submodules."""
    token = _allowed_modules.set(_allowed_modules.get() | _parse_module_names(modules))
    try:
        yield
    finally:
        _allowed_modules.reset(token)


def check_imports_allowed(
    modules: Iterable[str], source: object, allowed_modules: Iterable[str] = ()
) -> None:
    """Raises InputError unless all `modules`, which the stored file `source` names, are allowed.

    `allowed_modules`, an enclosing `allow_modules` block and WAYOUT_ALLOW_IMPORTS each allow some.
    """
    allowed = _allowed_modules.get() | _parse_module_names(allowed_modules)
    allowed |= _parse_module_names(os.getenv(ALLOW_IMPORTS_VARIABLE, ""))
    refused = sorted(
        module for module in set(modules) if not any(_is_within(module, name) for name in allowed)
    )
    if refused:
        raise InputError(
            f"{source}: needs to import {', '.join(refused)}, which runs that code. If you trust "
            f"it, add {' '.join(format_allow_options(refused))} (in Python, allow_imports="
            f"{refused!r}; for MLflow, {ALLOW_IMPORTS_VARIABLE}={','.join(refused)})"
        )


def format_allow_options(modules: Iterable[str]) -> list[str]:
    """Returns the command-line arguments that allow `modules`."""
    return [argument for module in sorted(modules) for argument in ("--allow-import", module)]


def _parse_module_names(modules: Iterable[str]) -> frozenset[str]:
    """Accepts comma-separated names, and `module:Name` for its module."""
    text = modules if isinstance(modules, str) else ",".join(modules)
    return frozenset(get_module_name(name.strip()) for name in text.split(",") if name.strip())


def _is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")
