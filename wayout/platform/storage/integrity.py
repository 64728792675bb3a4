"""Whether the files in a run directory are intact."""

import hashlib
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path

from wayout.common.atomic import PARTIAL_SUFFIX

# The last top-level key that each stored YAML file is written with. Truncated YAML still parses.
LAST_YAML_KEYS = {"spec.yaml": "storage", "sweep.yaml": "sweep", "MLmodel": "flavors"}


def list_files(directory: Path, names: Iterable[str]) -> list[str]:
    """Relative paths of the files that are, or are under, `names` in `directory`."""
    paths = [path for name in names for path in (directory / name, *(directory / name).rglob("*"))]
    files = [path for path in paths if path.is_file() and path.suffix != PARTIAL_SUFFIX]
    return sorted(path.relative_to(directory).as_posix() for path in files)


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_well_formed(path: Path) -> bool:
    """Whether `path` can be read in the format that its name implies."""
    try:
        if path.suffix == ".safetensors":
            from wayout.common.serialization import read_arrays

            return bool(read_arrays(path, "policy"))
        if path.name in LAST_YAML_KEYS:
            from wayout.common.files import read_yaml

            return LAST_YAML_KEYS[path.name] in read_yaml(path)
        if path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        if path.suffix == ".json":
            return isinstance(json.loads(path.read_bytes()), dict)
        if path.suffix in (".png", ".gif"):
            from PIL import Image

            with Image.open(path, formats=("PNG", "GIF")) as image:
                image.verify()
            return path.suffix == ".png" or path.read_bytes().endswith(b"\0;")  # the GIF trailer
        return path.stat().st_size > 0
    except Exception:  # each parser has its own exception types for malformed input
        return False
