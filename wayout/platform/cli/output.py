"""Prints a command's result on standard output, or its error with an exit status."""

import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import NoReturn

from wayout.common.errors import EXIT_BAD_INPUT, EXIT_FAILED, EXIT_INTERRUPTED, InputError, RunError
from wayout.common.signals import INTERRUPT_MESSAGE, raise_on_interrupt
from wayout.common.strict_json import format_json
from wayout.platform.cli.summaries import Result


@contextmanager
def exit_on_error(*, force_exit: bool = False) -> Iterator[None]:
    """`force_exit` bounds the time to unwind after an interrupt: see `raise_on_interrupt`."""
    try:
        with raise_on_interrupt(force_exit=force_exit):
            yield
    except InputError as error:
        _exit_with_message(EXIT_BAD_INPUT, f"error: {error}", error)
    except KeyboardInterrupt as interrupt:
        _exit_with_message(EXIT_INTERRUPTED, INTERRUPT_MESSAGE, interrupt)
    except BrokenPipeError:
        raise
    except (RunError, OSError) as error:
        _exit_with_message(EXIT_FAILED, f"failed: {error}", error)
    except Exception:
        traceback.print_exc()
        sys.exit(EXIT_FAILED)


def _exit_with_message(status: int, message: str, error: BaseException) -> NoReturn:
    print(*getattr(error, "__notes__", ()), message, sep="\n", file=sys.stderr)
    sys.exit(status)


def run_and_print(
    run_command: Callable[[], Result],
    print_summary: Callable[[Result], None],
    as_json: bool,
    allow_imports: Iterable[str] | None = None,
) -> Result:
    """Prints the result of `run_command` as JSON or with `print_summary`, and returns it.

    `allow_imports` are the users' modules that stored runs and policies may name.
    """
    with exit_on_error(force_exit=True):
        from wayout.common.imports import allow_modules

        with _redirect_stdout_to_stderr(), allow_modules(allow_imports or ()):
            result = run_command()
        if as_json:
            print(format_json(result))
        else:
            print_summary(result)
    return result


@contextmanager
def _redirect_stdout_to_stderr() -> Iterator[None]:
    """Keeps the output of libraries, child processes and users' envs apart from the result."""
    stdout_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout_descriptor, 1)
        os.close(stdout_descriptor)
