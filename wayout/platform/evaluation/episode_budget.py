"""Decides how many episodes an evaluation with a time budget may start."""

import time

LENGTH_SAMPLE_SIZE = 8
LENGTH_MARGIN = 2


class EpisodeBudget:
    """Admission control: episodes start only while the running ones can end within the budget.

    A started episode is always played to its end and counted. Dropping those that are unfinished
    at a deadline would bias every score toward short episodes.
    """

    def __init__(self, seconds: float, max_steps: int) -> None:
        self._start_time, self._seconds, self._max_steps = time.monotonic(), seconds, max_steps

    def get_concurrency(self, step_count: int, longest_length: int, first_running: int) -> int:
        """The number of episodes that may be running at once.

        Args:
            step_count: Steps so far, summed over all episodes.
            longest_length: The most steps that any episode has taken so far.
            first_running: The lowest index of an episode that has not ended.
        """
        if not step_count:
            return 1
        elapsed = max(time.monotonic() - self._start_time, 1e-9)
        if elapsed >= self._seconds:
            return 0
        # Short episodes end first, so lengths are trusted only once the earliest have all ended.
        length = self._max_steps
        if first_running >= LENGTH_SAMPLE_SIZE:
            length = min(length, LENGTH_MARGIN * longest_length)
        return max(int((self._seconds - elapsed) / (elapsed / step_count * length)), 1)
