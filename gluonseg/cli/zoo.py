"""``gluonseg zoo``."""

import argparse
import json
from dataclasses import asdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print every field of every card as JSON")


def run(args: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from gluonseg.model_zoo.pretrained.cards import get_cards

    cards = sorted(get_cards().values(), key=lambda card: not card.is_bundled)
    if args.json:
        print(json.dumps([asdict(card) for card in cards], indent=2))
        return
    titles = ("name", "mIoU", "measured by", "weights", "licence")
    table = Table(*(Column(title, no_wrap=title == "name", overflow="fold") for title in titles), box=None)
    for card in cards:
        miou = f"{100 * card.score['miou']:.1f}" if "miou" in card.score else "n/a"
        table.add_row(
            card.name, miou, card.measured_by, "bundled" if card.is_bundled else "download", card.licence
        )
    Console(markup=False).print(table)
    print("Scores follow different protocols, which --json gives.")
