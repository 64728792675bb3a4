"""Error types, exit statuses and error message helpers."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130  # exit statuses


class InputError(ValueError):
    """Invalid user input. The command line prints the message and exits with status 2."""


class RunError(RuntimeError):
    """A run failed for a cause that the message explains, so no traceback is needed."""


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefixes the message of any InputError raised in the block with `location`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Returns the end of an error message: the closest match to `name`, if any, and `choices`."""
    choices = list(choices)
    matches = difflib.get_close_matches(name, choices, n=1)
    prefix = f"did you mean '{matches[0]}'? Choose" if matches else "choose"
    return f"{prefix} from {', '.join(choices)}"
