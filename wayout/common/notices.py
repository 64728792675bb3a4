"""Messages about how an input was interpreted."""

import logging
from functools import cache


@cache
def log_once(message: str) -> None:
    """Logs `message` once per process, since a command may read the same input many times."""
    logging.getLogger("wayout").warning(message)
