"""The metadata of a run, a sweep or a comparison: run.json."""

import json
import shlex
import uuid
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from wayout.common.atomic import write_atomically
from wayout.common.config import Settings
from wayout.common.errors import InputError
from wayout.common.files import read_text
from wayout.platform.storage.local import LOCK_FILE, METADATA_FILE, RunStorage

FORMAT_VERSION = 1
ERROR_TAG = "wayout.error"
MAX_JSON_BYTES = 100_000_000

RunStatus = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]


class RunMetadata(Settings):
    format_version: int = FORMAT_VERSION
    kind: Literal["run", "sweep", "comparison"]
    name: str
    # MLflow runs are found by this, so a resumed or moved directory continues the same ones.
    uid: str = Field(default_factory=lambda: uuid.uuid4().hex)
    status: RunStatus = "RUNNING"
    tracking_uri: str | None = None
    params: dict[str, Any]
    tags: dict[str, str]
    # The last completed result. An extension keeps it until it has a new one.
    result: dict[str, Any] | None = None
    # Where the directory was when it last wrote to MLflow. Older files lack this and later keys.
    location: str | None = None
    directory_inode: int | None = None
    # Incremented when training starts and ends. MLflow's is higher only if a copy trained further.
    revision: int = 0
    # SHA-256 by relative path, of the artifacts that are not being rewritten.
    checksums: dict[str, str] = Field(default_factory=dict)

    def is_finished(self) -> bool:
        return self.status == "FINISHED" and self.result is not None

    def write(self, storage: RunStorage) -> None:
        write_atomically(storage.path / METADATA_FILE, self.model_dump_json(indent=1))
        storage.push()


def read_run_metadata(storage: RunStorage) -> RunMetadata:
    storage.pull(METADATA_FILE)
    path = storage.path / METADATA_FILE
    if not path.is_file():
        message = f"{storage.location}: holds no run or sweep ({METADATA_FILE} is missing)"
        if LOCK_FILE in storage.list_names():
            message += (
                "; if its command was killed during start-up, run that command again with "
                f"--out {shlex.quote(storage.location)}"
            )
        raise InputError(message)
    content = read_json(path)
    if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer Wayout")
    return RunMetadata.parse(content, str(path))


def read_json(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_JSON_BYTES)
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: the file is cut off or damaged ({error})") from None
