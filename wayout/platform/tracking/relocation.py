"""SQLite stores whose directory was renamed or copied.

MLflow stores absolute artifact paths and has no call that changes them, so this module uses SQL.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from wayout.common.errors import InputError
from wayout.platform.tracking.store import (
    ARTIFACT_DIRECTORY,
    LOCATION_TAG,
    UID_TAG,
    format_sqlite_uri,
    get_sqlite_path,
)

LOCK_TIMEOUT_SECONDS = 30
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def format_artifact_location(path: Path) -> str:
    """MLflow parses even a plain path as a URI, so one with URI syntax in it must be quoted."""
    return path.as_uri() if set(str(path)) & set("%#?;") else str(path)


def _parse_artifact_location(location: str) -> Path:
    is_file_uri = location.startswith("file://")
    return Path(unquote(location.removeprefix("file://")) if is_file_uri else location)


def contains_run(store_file: Path, uid: str) -> bool:
    if not os.path.isfile(store_file):
        return False
    try:
        with closing(sqlite3.connect(store_file, timeout=LOCK_TIMEOUT_SECONDS)) as connection:
            query = "SELECT 1 FROM tags WHERE key = ? AND value = ?"
            return connection.execute(query, (UID_TAG, uid)).fetchone() is not None
    except sqlite3.Error:
        return False


def find_moved_store(previous_uri: str, uid: str, run_directory: Path) -> str | None:
    """Returns the URI of the store that was moved or copied with `run_directory`, if any.

    It contains the run `uid`, and is the nearest file whose path shares a suffix with
    `previous_uri`.
    """
    parts = previous_file.parts if (previous_file := get_sqlite_path(previous_uri)) else ()
    for ancestor in run_directory.parents:
        for part_count in range(1, len(parts)):
            if contains_run(candidate := ancestor.joinpath(*parts[-part_count:]), uid):
                return format_sqlite_uri(candidate)
    return None


def relocate_artifacts(uri: str) -> None:
    """Points a SQLite store that was created in another directory at the files beside it."""
    if not ((store_file := get_sqlite_path(uri)) and store_file.is_file()):
        return
    current = store_file.parent / ARTIFACT_DIRECTORY
    try:
        with (
            closing(sqlite3.connect(store_file, timeout=LOCK_TIMEOUT_SECONDS)) as connection,
            connection,
        ):
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            if {"experiments", "experiment_tags"} <= tables:
                for previous in _list_artifact_directories(connection):
                    if previous.resolve() != current.resolve():
                        _rewrite_paths(connection, tables, previous, current)
    except sqlite3.Error as error:
        raise InputError(f"MLflow store {store_file}: {error}") from None


def _list_artifact_directories(connection: sqlite3.Connection) -> list[Path]:
    """Returns the artifact directories of the experiments that Wayout created."""
    query = (
        "SELECT DISTINCT artifact_location FROM experiments JOIN experiment_tags "
        "USING (experiment_id) WHERE key = 'mlflow.experimentKind' AND artifact_location LIKE ?"
    )
    rows = connection.execute(query, (f"%/{ARTIFACT_DIRECTORY}",))
    paths = [_parse_artifact_location(location) for (location,) in rows]
    return [path for path in paths if path.is_absolute()]


def _rewrite_paths(
    connection: sqlite3.Connection, tables: set[str], previous: Path, current: Path
) -> None:
    # The directory that was renamed or copied: the two paths without their common suffix.
    old_root, new_root = previous, current
    while old_root.name and old_root.name == new_root.name:
        old_root, new_root = old_root.parent, new_root.parent

    def map_path(text: str | None, is_artifact_location: bool) -> str | None:
        if not (text and (path := _parse_artifact_location(text)).is_relative_to(old_root)):
            return text
        moved = new_root / path.relative_to(old_root)
        # Files that stayed behind, as when only the database was moved, are still used there.
        is_gone = path.is_relative_to(previous) and not os.path.exists(path)
        if not (path == previous or is_gone or os.path.exists(moved)):
            return text
        return format_artifact_location(moved) if is_artifact_location else str(moved)

    connection.create_function("map_path", 2, map_path)
    for table, column in PATH_COLUMNS:
        if table in tables:
            connection.execute(f"UPDATE {table} SET {column} = map_path({column}, 1)")
    connection.execute("UPDATE tags SET value = map_path(value, 0) WHERE key = ?", (LOCATION_TAG,))
