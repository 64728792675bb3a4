"""A run's progress on standard error: a live bar on a terminal, and lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from wayout.platform.config.stopping import get_limit_fractions

if TYPE_CHECKING:
    from wayout.platform.training.trainer import Trainer

LOG_INTERVAL_SECONDS = 5


def make_plain_console(stderr: bool = True) -> Console:
    """Returns a console that does not interpret users' text as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _format_main_metrics(metrics: dict[str, Any] | None) -> str:
    if metrics is None:
        return "not yet evaluated"
    if metrics["success_rate"] is None:
        return f"return {metrics['mean_return']:.1f}"
    if (collision_rate := metrics.get("collision_rate")) is not None:
        return f"success {metrics['success_rate']:.1%}, collisions {collision_rate:.1%}"
    spl = "" if metrics["spl"] is None else f", SPL {metrics['spl']:.2f}"
    return f"success {metrics['success_rate']:.1%}{spl}"


@contextmanager
def show_run_progress(trainer: Trainer, is_shown: bool) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each training iteration."""
    console, stop = make_plain_console(), trainer.spec.stop
    start_time, last_log_time = time.monotonic(), 0.0
    initial_fractions = get_limit_fractions(stop, trainer.get_counters())

    def get_status() -> tuple[float, str]:
        counters = trainer.get_counters()
        fractions, elapsed = get_limit_fractions(stop, counters), time.monotonic() - start_time
        remaining_seconds = [
            max(1 - fraction, 0) * elapsed / (fraction - initial_fractions[name])
            for name, fraction in fractions.items()
            if fraction > initial_fractions[name]
        ]
        text = f"{counters['steps']:,} steps, {_format_main_metrics(trainer.latest_metrics)}"
        if remaining_seconds and elapsed > 1:
            minutes, seconds = divmod(round(min(remaining_seconds)), 60)
            text += f", {'at most ' if stop.quality else ''}{minutes}:{seconds:02} left"
        return max(fractions.values()), text

    def render_bar() -> Table:
        fraction, text = get_status()
        line = Table.grid(padding=(0, 1))
        line.add_row(trainer.spec.name, ProgressBar(1, fraction, width=16), text)
        return line

    def print_line() -> None:
        nonlocal last_log_time
        if is_shown and time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            console.print(f"{trainer.spec.name}: {get_status()[1]}", soft_wrap=True)

    if is_shown and console.is_terminal:
        with Live(console=console, get_renderable=render_bar, transient=True):
            yield lambda: None
    else:
        yield print_line
