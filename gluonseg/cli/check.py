"""``gluonseg check``"""

import argparse
import json
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from gluonseg.cli.flags import add_options, parse_options
from gluonseg.data import DataOptions, Dataset, inspect_dataset
from gluonseg.data.problems import raise_fatal_problems
from gluonseg.data.readers.masks import IGNORE
from gluonseg.errors import UserError, escape_unprintable
from gluonseg.files import write_atomically
from gluonseg.runtime.logging import logger

_SHEET_EXAMPLE_COUNT = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="a directory, or a named data set")
    parser.add_argument("--json", action="store_true", help="print the report as JSON, with every file named")
    parser.add_argument(
        "--sheet", type=Path, metavar="NEW.png", help="write a contact sheet of images and masks"
    )
    add_options(parser, DataOptions)


def run(args: argparse.Namespace) -> None:
    if args.sheet and (args.sheet.exists() or args.sheet.suffix.lower() not in (".png", ".jpg", ".jpeg")):
        raise UserError(f"--sheet {args.sheet} must be a .png or .jpg file that does not exist yet.")
    dataset = inspect_dataset(args.dataset, parse_options(args, DataOptions))
    prints_report = bool(dataset.splits) and not args.json
    if args.json:
        print(json.dumps(dataset.to_dict(), indent=2))
    elif prints_report:
        _print_report(dataset)
    if args.sheet and dataset.label_map.classes:
        _write_contact_sheet(dataset, args.sheet)
    if prints_report and not dataset.is_usable:
        raise UserError(f"{args.dataset} cannot be used until the errors above are resolved.")
    raise_fatal_problems(args.dataset, dataset.problems)


def _write_contact_sheet(dataset: Dataset, path: Path) -> None:
    from gluonseg.viz.plots import contact_sheet

    label_map = dataset.label_map
    with write_atomically(path) as temporary_path:
        contact_sheet(dataset.examples(_SHEET_EXAMPLE_COUNT), label_map.classes, label_map.palette).save(
            temporary_path
        )
    logger.info(f"Wrote {path}")


def _print_report(dataset: Dataset) -> None:
    print(dataset.describe(), end="\n\n")
    if shares := dataset.shares():
        rows = [
            [
                "" if class_id == IGNORE else str(class_id),
                name,
                ", ".join(dataset.label_map.format_values(class_id)),
                *(f"{share[class_id]:.2%}" if share[class_id] else "-" for share in shares.values()),
            ]
            for class_id, name in [*enumerate(dataset.label_map.classes), (IGNORE, "(ignored)")]
        ]
        _print_table(["Id", "Class", "Value"], list(shares), rows)
    if dataset.is_usable and dataset.band_statistics:
        rows = [
            [str(number), band["name"], f"{band['mean']:.5g}", f"{band['std']:.5g}"]
            for number, band in enumerate(dataset.describe_bands(), 1)
        ]
        _print_table(["Band", "Name"], ["Mean", "Std"], rows)
    for problem in dataset.problems:
        print(f"{'Error' if problem.fatal else 'Note'}: {problem}")
    if dataset.is_usable:
        print("Ready to use.")


def _print_table(text_headings: list[str], number_headings: list[str], rows: list[list[str]]) -> None:
    table = Table(
        *(Column(heading, overflow="fold") for heading in text_headings),
        *(Column(heading, justify="right") for heading in number_headings),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for row in rows:
        table.add_row(*map(escape_unprintable, row))
    Console(markup=False, emoji=False, highlight=False).print(table)
    print()
