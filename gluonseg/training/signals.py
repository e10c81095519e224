"""Defers SIGINT and SIGTERM until a checkpoint has been written."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield a list that collects the received signal numbers. A second SIGINT is raised at once."""
    received: list[int] = []
    handled = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def record_signal(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    previous_handlers = {number: signal.signal(number, record_signal) or signal.SIG_DFL for number in handled}
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def create_signal_exception(number: int) -> BaseException:
    """Return the exception that is equivalent to the signal's default action."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
