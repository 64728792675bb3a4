"""Ctrl-C and SIGTERM, and timeouts for code that does not poll.

This module is imported before any library, so it imports only the standard library.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from wayout.common.errors import EXIT_INTERRUPTED

INTERRUPT_MESSAGE = "Interrupted."
DEFERRAL_MESSAGE = "Saving before exit. Press Ctrl-C again to skip the save."
INTERRUPT_SIGNALS = (signal.SIGINT, signal.SIGTERM)
ABORT_SIGNAL = signal.SIGUSR2
FORCED_EXIT_SECONDS = 1.0
POLL_SECONDS = 0.05

SignalHandler = Callable[[int, FrameType | None], object]

_is_forced_exit_enabled = False


class AbortedError(Exception):
    """The block of `abort_when` did not finish."""


def install_exit_handlers() -> None:
    """Makes the signals end the process at once, as suits a command with nothing to clean up."""
    for number in INTERRUPT_SIGNALS:
        signal.signal(number, _exit_immediately)


def disable_forced_exit() -> None:
    """Call it when a run is recorded: from then on, an interrupt must unwind the stack."""
    global _is_forced_exit_enabled
    _is_forced_exit_enabled = False


@contextmanager
def raise_on_interrupt(*, force_exit: bool) -> Iterator[None]:
    """After `install_exit_handlers`, makes the signals raise `KeyboardInterrupt` in the block.

    Libraries may discard that exception, replace it with another, or wait while they unwind. With
    `force_exit`, the process therefore ends `FORCED_EXIT_SECONDS` after the signal, or at once
    during an import, where an exception can crash an extension module.
    """
    global _is_forced_exit_enabled
    if signal.getsignal(signal.SIGINT) is not _exit_immediately:
        yield
        return
    is_interrupted, previous_hook = False, sys.unraisablehook

    def handle_signal(_: int, frame: FrameType | None) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        if _is_forced_exit_enabled:
            if _is_importing(frame):
                _exit_immediately()
            _call_later(FORCED_EXIT_SECONDS, _exit_immediately)
        raise KeyboardInterrupt

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        # Python prints and discards an exception in a finalizer or in a callback from C.
        if not isinstance(unraisable.exc_value, KeyboardInterrupt):
            previous_hook(unraisable)
        elif is_interrupted:
            _call_later(POLL_SECONDS, lambda: _signal_main_thread(signal.SIGINT))

    _is_forced_exit_enabled, sys.unraisablehook = force_exit, handle_unraisable
    try:
        with _handle_signals(INTERRUPT_SIGNALS, handle_signal):
            yield
    except (KeyboardInterrupt, Exception) as error:
        if is_interrupted and _is_forced_exit_enabled:
            # The timer's thread cannot run during finalization, where the destructor of a partly
            # started Ray driver waits a minute for its GCS and then crashes.
            _exit_immediately(signal.SIGINT, None)
        if is_interrupted and isinstance(error, Exception):
            raise KeyboardInterrupt from error
        raise
    finally:
        _is_forced_exit_enabled, sys.unraisablehook = False, previous_hook


@contextmanager
def defer_interrupts() -> Iterator[Callable[[], bool]]:
    """Gives a function that returns whether a signal came. A second signal is not deferred."""
    received: list[int] = []

    def record_signal(number: int, _: FrameType | None) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)
        _write_message(DEFERRAL_MESSAGE)

    try:
        with _handle_signals(INTERRUPT_SIGNALS, record_signal):
            yield lambda: bool(received)
    except Exception as error:
        if received:  # a signal to the whole process group also ends Ray under us
            raise KeyboardInterrupt from error
        raise
    if received:
        raise KeyboardInterrupt


@contextmanager
def defer_sigint_while(condition: Callable[[], bool]) -> Iterator[None]:
    """Postpones Ctrl-C in the block for as long as `condition` holds."""
    previous_handler = signal.getsignal(signal.SIGINT)

    def handle_signal(number: int, frame: FrameType | None) -> None:
        if condition():
            _call_later(POLL_SECONDS, lambda: _signal_main_thread(number))
        elif callable(previous_handler):
            previous_handler(number, frame)

    with _handle_signals((signal.SIGINT,) if callable(previous_handler) else (), handle_signal):
        yield


@contextmanager
def abort_when(condition: Callable[[], bool], delay_seconds: float = 0.0) -> Iterator[None]:
    """Raises `AbortedError` if the block still runs `delay_seconds` after `condition` holds.

    The block is stopped by a signal at an arbitrary statement, so whatever it was modifying must
    be discarded. Outside the main thread, it always runs to its end.
    """
    if not _is_main_thread():
        yield
        return
    is_running, is_aborted, finished = True, False, threading.Event()

    def handle_signal(*_: object) -> None:
        nonlocal is_aborted
        if is_running:
            is_aborted = True
            raise KeyboardInterrupt  # the only exception that Ray's blocking calls propagate

    def monitor_condition() -> None:
        while not condition():
            if finished.wait(POLL_SECONDS):
                return
        timeout = delay_seconds
        while not finished.wait(timeout):
            _signal_main_thread(ABORT_SIGNAL)
            timeout = 1.0  # repeated in case the block discards the exception

    monitor = threading.Thread(target=monitor_condition, daemon=True)
    with _handle_signals((ABORT_SIGNAL,), handle_signal):
        try:
            try:
                monitor.start()
                yield
            finally:
                is_running = False
        except (KeyboardInterrupt, Exception) as error:
            if is_aborted:
                raise AbortedError from error
            raise
        finally:
            is_running = False
            finished.set()
            if monitor.is_alive():
                monitor.join()


@contextmanager
def _handle_signals(numbers: tuple[int, ...], handler: SignalHandler) -> Iterator[None]:
    previous = {number: signal.signal(number, handler) for number in numbers if _is_main_thread()}
    try:
        yield
    finally:
        for number, previous_handler in previous.items():
            signal.signal(number, signal.SIG_DFL if previous_handler is None else previous_handler)


def _exit_immediately(*_: object) -> None:
    _write_message(INTERRUPT_MESSAGE)
    os._exit(EXIT_INTERRUPTED)


def _write_message(message: str) -> None:
    """Unlike `print`, this is safe in a signal handler that interrupted another write."""
    with suppress(OSError):
        os.write(2, f"{message}\n".encode())


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _signal_main_thread(number: int) -> None:
    """Unlike `os.kill`, this is certain to wake the main thread from a blocking call."""
    signal.pthread_kill(threading.main_thread().ident or 0, number)


def _call_later(delay_seconds: float, callback: Callable[[], None]) -> None:
    timer = threading.Timer(delay_seconds, callback)
    timer.daemon = True
    timer.start()
