"""Errors and notes about a data set. This module imports nothing from ``data``, so all of it may use them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gluonseg.errors import UserError, escape_unprintable
from gluonseg.options import format_option


@dataclass(frozen=True)
class Problem:
    """An error or a note, and the files or classes that it concerns."""

    summary: str
    items: Sequence[str] = ()
    fatal: bool = True
    """Whether training or scoring would give a wrong result."""
    cause: str = ""
    """The summary without its advice. It is set only if ``skip_bad`` resolves the problem."""
    hint: str = ""
    """For such a problem, the advice other than ``skip_bad``."""

    def describe(self, max_items: int | None = 10) -> str:
        lines = [self.summary, *self.items[:max_items]]
        if omitted_count := len(self.items) + 1 - len(lines):
            lines.append(f"and {omitted_count} more")
        return "\n    ".join(map(escape_unprintable, lines))

    def __str__(self) -> str:
        return self.describe()


def report_error(cause: str, hint: str, items: Iterable[object]) -> list[Problem]:
    """Return an error that ``skip_bad`` does not resolve, or nothing if ``items`` is empty."""
    lines = list(map(str, items))
    return [Problem(f"{cause} ({len(lines)}). {hint}:", lines)] if lines else []


def report_bad_files(cause: str, hint: str, items: Iterable[object]) -> list[Problem]:
    """Return an error that ``skip_bad`` resolves, or nothing if ``items`` is empty.

    Use it only where the remaining samples are labelled correctly without ``items``.
    """
    advice = f"{hint}, or pass {format_option('skip_bad', True)} to leave them out"
    return [replace(error, cause=cause, hint=hint) for error in report_error(cause, advice, items)]


def report_note(summary: str, items: Iterable[object]) -> list[Problem]:
    """Return a non-fatal problem, or nothing if ``items`` is empty."""
    lines = list(map(str, items))
    return [Problem(f"{summary} ({len(lines)}):", lines, fatal=False)] if lines else []


def apply_skip_bad(problems: Iterable[Problem], skip_bad: bool, remaining_count: int) -> list[Problem]:
    """Turn the errors that ``skip_bad`` resolves into notes, if it is set.

    With no sample remaining it resolves nothing, so the errors stay and no longer suggest it.
    """
    results = []
    for problem in problems:
        if problem.cause and not remaining_count:
            results += report_error(problem.cause, problem.hint, problem.items)
        elif problem.cause and skip_bad:
            results += report_note(f"{problem.cause} are left out", problem.items)
        else:
            results.append(problem)
    return results


def raise_fatal_problems(subject: object, problems: Iterable[Problem]) -> None:
    """Raise one UserError that lists every fatal problem of ``subject``."""
    if lines := [f"- {problem}" for problem in problems if problem.fatal]:
        raise UserError("\n".join([f"{subject} cannot be used as it is:", *lines]))
