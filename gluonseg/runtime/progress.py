"""Progress bars on standard error."""

import logging
from collections.abc import Iterable, Iterator
from time import monotonic

from rich import progress

from gluonseg.runtime.logging import console, logger

LOG_INTERVAL_SECONDS = 30


def create_progress_bar() -> progress.Progress:
    """Return a bar that shows a task's description, completed fraction and remaining time."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not ((console.is_terminal or console.is_jupyter) and logger.isEnabledFor(logging.INFO)),
    )


def track_progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield ``items`` under a progress bar. Where none can be drawn, log the count at intervals."""
    log_time = monotonic()
    with create_progress_bar() as bar:
        for count, item in enumerate(bar.track(items, total=total, description=description), 1):
            yield item
            if bar.disable and monotonic() - log_time >= LOG_INTERVAL_SECONDS:
                logger.info(f"{description}: {count}" + f" of {total}" * (total is not None))
                log_time = monotonic()
