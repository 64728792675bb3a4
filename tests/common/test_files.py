import time
from pathlib import Path

import pytest

from wayout.common.atomic import atomic_replace, write_atomically
from wayout.common.errors import InputError
from wayout.common.files import parse_yaml, read_yaml

ALIAS_BOMB = "a0: &a0 [1, 1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("text", "expected"), [("1e-4", 1e-4), ("3E5", 300000.0), ("no", "no"), ("010", 10)]
)
def test_scalars_follow_yaml_1_2(text, expected):
    assert parse_yaml(text, "test") == expected


def test_bom_crlf_and_no_break_spaces_are_accepted():
    Path("spec.yaml").write_bytes(b"\xef\xbb\xbfstop:\r\n  steps:\xc2\xa05\r\n")
    assert read_yaml(Path("spec.yaml")) == {"stop": {"steps": 5}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a: 1\na: 2\n", "line 2.*duplicate key"),
        (b"a: [1\n", "line 2"),
        (b"", "key: value"),
        ("a: 1".encode("utf-16"), "UTF-8"),
        (b"a: " + b"[" * 5000, "nested deeper"),
        (b"a: &a [*a]", "contains itself"),
        (ALIAS_BOMB.encode(), "limit of 20,000 values"),
        (b"#" * 200_000, "larger than"),
        (b"a: !!python/object/apply:os.getcwd []", "constructor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_yaml_is_rejected_quickly_with_its_cause(content, cause):
    Path("spec.yaml").write_bytes(content)
    start_time = time.process_time()
    with pytest.raises(InputError, match=f"spec.yaml.*{cause}"):
        read_yaml(Path("spec.yaml"))
    assert time.process_time() - start_time < 1


def test_failed_write_keeps_old_content(tmp_path):
    write_atomically(tmp_path / "file", "old")
    with pytest.raises(OSError, match="full"), atomic_replace(tmp_path / "file") as temporary_path:
        temporary_path.write_text("ne")
        raise OSError("full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]
