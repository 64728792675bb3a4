"""Nested dictionaries of arrays and JSON values, as one safetensors file. Nothing is pickled.

The header's `content` is the JSON, in which `{"$array": name}` stands for each array. Its
`checksum`, which older files lack, is the CRC-32 of the content and the arrays.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from wayout.common.atomic import atomic_replace
from wayout.common.errors import InputError

FORMAT_VERSION = 1


def write_arrays(path: Path, kind: str, content: dict[str, Any]) -> None:
    """Writes `content` atomically. `kind` names the file's type, which `read_arrays` checks."""
    arrays: dict[str, np.ndarray] = {}

    def extract_arrays(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name] = np.asarray(value, order="C")
            return {"$array": name}
        if isinstance(value, dict):
            return {key: extract_arrays(item, f"{name}/{key}") for key, item in value.items()}
        return value

    header = {"kind": kind, "format_version": str(FORMAT_VERSION)}
    header["content"] = json.dumps(extract_arrays(content, kind))
    header["checksum"] = _compute_checksum(header["content"], arrays)
    with atomic_replace(path) as temporary_path:
        try:
            save_file(arrays, temporary_path, header)
        except SafetensorError as error:
            raise OSError(f"{path}: {error}") from None


def read_arrays(path: Path, kind: str) -> dict[str, Any]:
    """Returns the stored content. Raises an InputError if it is corrupt or not of `kind`."""
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            if header.get("kind") != kind:
                raise InputError(f"{path}: not a Wayout {kind}")
            if int(header["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path}: format version {header['format_version']} needs a newer Wayout"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        checksum = header.get("checksum")
        if checksum and checksum != _compute_checksum(header["content"], arrays):
            raise ValueError("its checksum does not match")
        return json.loads(
            header["content"],
            object_hook=lambda item: arrays[item["$array"]] if "$array" in item else item,
        )
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except InputError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: the file is cut off or damaged ({error})") from None


def _compute_checksum(content: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = zlib.crc32(content.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"
