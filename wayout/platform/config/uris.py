"""The URIs that a spec may give instead of a path."""

SQLITE_PREFIX = "sqlite:///"


def is_uri(location: object) -> bool:
    return "://" in str(location)


def is_mlflow_uri(location: object) -> bool:
    return str(location).startswith(("runs:/", "models:/"))
