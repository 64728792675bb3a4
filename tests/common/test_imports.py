import sys
from pathlib import Path

import pytest

from wayout.common.errors import InputError
from wayout.common.imports import (
    allow_modules,
    check_imports_allowed,
    find_named_modules,
    import_object,
)


@pytest.mark.parametrize(
    ("import_path", "message"),
    [
        ("agents.py", "expected module:Name"),
        ("absent_package.agents:Agent", "no module named 'absent_package'; install it"),
        ("has_absent_dependency:Agent", "raised ModuleNotFoundError: .*'absent_package'"),
        ("fractions:Fracton", "does not define 'Fracton'; did you mean 'Fraction'"),
    ],
)
def test_import_error_names_its_cause(import_path, message, monkeypatch):
    Path("has_absent_dependency.py").write_text("import absent_package")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(InputError, match=message):
        import_object(import_path)


def test_nested_name_is_imported():
    assert import_object("sys:flags.debug") == sys.flags.debug


def test_each_permission_covers_a_package_and_its_submodules_only(monkeypatch):
    modules = ["robots.encoders"]
    check_imports_allowed(modules, "run", ["robots"])
    with allow_modules(["robots.encoders:Encoder"]):
        check_imports_allowed(modules, "run")
    with pytest.raises(InputError, match=r"run: .* add --allow-import robots\.encoders \("):
        check_imports_allowed(modules, "run", ["robot", "robots.encoders.small"])
    monkeypatch.setenv("WAYOUT_ALLOW_IMPORTS", "other, robots")
    check_imports_allowed(modules, "run")


def test_named_modules_are_found_in_nested_overrides():
    overrides = {"task.wrappers": ["a:A", {"name": "b.c:B"}], "storage": "s3://bucket/runs"}
    assert find_named_modules(overrides) == {"a", "b.c"}
