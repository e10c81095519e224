"""Writes the Markdown that zoo.md and commands.md include, from the cards and from the commands' parsers."""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sphinx.application import Sphinx

from gluonseg.cli import COMMANDS, create_command_parser
from gluonseg.metrics import percent
from gluonseg.model_zoo.pretrained.cards import Card, get_cards


def escape_markdown(text: str) -> str:
    """Escape ``text``. Flags become code, so that they keep their dashes."""
    parts = re.split(r"(--[a-z][\w-]*|`[^`]+`)", text)
    return "".join(
        f"`{part.strip('`')}`" if index % 2 else re.sub(r"([\\*_<>\[\]|])", r"\\\1", part)
        for index, part in enumerate(parts)
    )


def format_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [titles, ["---"] * len(titles), *rows])


def generate_zoo_page() -> Iterator[str]:
    for title, bundled in (("Bundled", True), ("Downloaded on first use", False)):
        rows = [
            (
                f"{{ref}}`{card.name} <card-{card.name}>`",
                *(percent(card.score.get(score)) for score in ("miou", "pixel_accuracy")),
                escape_markdown(card.measured_by),
            )
            for card in get_cards().values()
            if card.is_bundled == bundled
        ]
        if rows:
            yield f"## {title}"
            yield format_table(("name", "mIoU", "pixel accuracy", "measured by"), rows)
    yield "## Cards"
    for card in sorted(get_cards().values(), key=lambda card: not card.is_bundled):
        yield from generate_card_section(card)


def generate_card_section(card: Card) -> Iterator[str]:
    yield f"(card-{card.name})=\n### {card.name}"
    protocol = escape_markdown(card.protocol)
    yield f"`{card.model}` on `{card.backbone}`, with the classes of `{card.dataset}`. {protocol}"
    source = f"[download]({card.source})" if "://" in card.source else f"`{card.source}`"
    yield f"Weights: {source}. Licence: {escape_markdown(card.licence)}"
    if card.command:
        yield f"```shell\n{card.command}\n```"


def generate_commands_page() -> Iterator[str]:
    for name, summary in COMMANDS.items():
        parser = create_command_parser(name)
        actions = [each for each in parser._actions if each.dest != "help" and each.help != argparse.SUPPRESS]
        required = [format_argument(each) for each in actions if each.required]
        yield f"## {name}"
        yield f"{summary[0].upper()}{summary[1:]}."
        usage = " ".join([parser.prog, *required]) + " [options]" * (len(actions) > len(required))
        yield f"```text\n{usage}\n```"
        groups: dict[str, list[tuple[str, str]]] = {}
        for group in parser._action_groups:
            title = "general" if group in (parser._positionals, parser._optionals) else str(group.title)
            for action in (each for each in group._group_actions if each in actions):
                groups.setdefault(title, []).append(
                    (f"`{format_argument(action)}`".replace("|", r"\|"), describe_argument(action))
                )
        for title, rows in groups.items():
            yield format_table((f"{title} arguments", "meaning"), rows)


def format_argument(action: argparse.Action) -> str:
    value = action.metavar or getattr(action.type, "__name__", action.dest).upper().replace("STR", "TEXT")
    value = "" if action.nargs == 0 else f"{value}{'...' * (action.nargs in ('+', '*'))}"
    return f"{', '.join(action.option_strings)} {value}".strip()


def describe_argument(action: argparse.Action) -> str:
    choices = "; one of " + ", ".join(f"`{choice}`" for choice in action.choices) if action.choices else ""
    return escape_markdown((action.help or "") % vars(action)) + choices


def write_pages(app: Sphinx) -> None:
    output_directory = Path(app.srcdir, "generated")
    output_directory.mkdir(exist_ok=True)
    for name, blocks in {"zoo": generate_zoo_page(), "commands": generate_commands_page()}.items():
        (output_directory / f"{name}.md").write_text("\n\n".join(blocks) + "\n", "utf-8")


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write_pages)
    return {"parallel_read_safe": True}
