"""Param, tag and metric keys and values in the form that MLflow accepts."""

import hashlib
import json
import posixpath
import re

MAX_KEY_LENGTH = 250
MAX_VALUE_LENGTH = 5000
_FORBIDDEN_CHARACTER = re.compile(r"[^/\w.\- :]")
_UNSTORABLE_CHARACTER = re.compile("[\0\ud800-\udfff]")


def encode_key(key: str) -> str:
    """A valid `key` is unchanged. Any other ends in its hash, so distinct keys stay distinct."""
    is_normal_path = posixpath.normpath(key) == key != "." and not key.startswith(("..", "/"))
    if is_normal_path and len(key) <= MAX_KEY_LENGTH and not _FORBIDDEN_CHARACTER.search(key):
        return key
    suffix = "-" + hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:8]
    segments = _FORBIDDEN_CHARACTER.sub("_", key).split("/")
    path = "/".join(re.sub(r"^\.+|^$", "_", segment) for segment in segments)
    return path[: MAX_KEY_LENGTH - len(suffix)] + suffix


def encode_value(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return _UNSTORABLE_CHARACTER.sub("\ufffd", text[:MAX_VALUE_LENGTH])
