"""Text and YAML file input and output, with size limits."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events

from wayout.common.errors import InputError

MAX_YAML_BYTES = 100_000
MAX_YAML_DEPTH = 20
MAX_YAML_VALUES = 20_000


def check_file(path: Path, max_bytes: int) -> None:
    """Raises an InputError unless `path` is a file of at most `max_bytes`."""
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes:,} bytes")


def read_text(path: Path, max_bytes: int) -> str:
    check_file(path, max_bytes)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    # Text copied from a web page has no-break spaces, which are not whitespace in YAML.
    content = parse_yaml(read_text(path, MAX_YAML_BYTES).replace("\xa0", " "), str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form 'key: value'")
    return content


def parse_yaml(text: str, source: str) -> Any:
    """Parses YAML 1.2, in which `1e-4` is a number and a duplicate key is an error.

    Error messages name `source`.
    """
    try:
        _check_yaml_size(text, source)
        return YAML(typ="safe", pure=True).load(text)
    except InputError:
        raise
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{source}, line {mark.line + 1}" if mark else source
        raise InputError(f"{location}: {getattr(error, 'problem', None) or error}") from None


def dump_yaml(content: object) -> str:
    """Returns block-style YAML, with keys in insertion order and no aliases."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    text = io.StringIO()
    yaml.dump(content, text)
    return text.getvalue()


def _check_yaml_size(text: str, source: str) -> None:
    """Limits the depth and the value count after alias expansion, which can be exponential."""
    value_count = 0
    anchor_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, events.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = value_count - start_count
        elif isinstance(event, events.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):
                raise InputError(f"{source}: the alias *{event.anchor} contains itself")
            value_count += anchor_sizes.get(event.anchor, 1)
        elif isinstance(event, events.NodeEvent):
            if isinstance(event, events.CollectionStartEvent):
                open_collections.append((event.anchor, value_count))
            value_count += 1
        if len(open_collections) > MAX_YAML_DEPTH:
            raise InputError(f"{source}: nested deeper than the limit of {MAX_YAML_DEPTH}")
        if value_count > MAX_YAML_VALUES:
            raise InputError(f"{source}: more than the limit of {MAX_YAML_VALUES:,} values")
