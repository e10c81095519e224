"""The package's logger. It writes to standard error, which leaves standard output to results."""

import logging

from rich.console import Console

# Markup is off so that file and class names stay text.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class ConsoleHandler(logging.Handler):
    """Prints through ``console``, which keeps messages above an active progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record))


logger = logging.getLogger("gluonseg")
logger.addHandler(ConsoleHandler())
logger.setLevel(logger.level or logging.INFO)
logger.propagate = False
