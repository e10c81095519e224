"""``gluonseg compare``"""

import argparse
import json
import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from gluonseg.errors import escape_unprintable
from gluonseg.inference.evaluation.report_file import check_report_path, write_marked_report
from gluonseg.report.comparison import compare_runs
from gluonseg.runtime.logging import logger


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's directory, or a directory of runs")
    parser.add_argument(
        "-o",
        "--report",
        default="comparison.html",
        metavar="FILE.html",
        help="the page with the table and the plot (default: comparison.html)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a file that gluonseg did not write")
    parser.add_argument("--json", action="store_true", help="print the table as JSON")


def run(args: argparse.Namespace) -> None:
    check_report_path(args.report, args.overwrite)
    comparison = compare_runs(args.runs)
    if args.json:
        print(json.dumps(comparison.to_dict(), indent=2))
    else:
        header, *rows = comparison.format_table()
        _print_table(header, rows)
        if options := comparison.format_options():
            print()
            _print_table(["Option", *(row[0] for row in rows)], options)
    if warning := comparison.get_warning():
        logger.warning(warning)
    with write_marked_report(args.report) as path:
        comparison.write_page(path)
    logger.info(f"Wrote the table and the plot to {args.report}")


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    columns = (
        Column(escape_unprintable(name), justify="right" if index else "left", overflow="fold")
        for index, name in enumerate(header)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(escape_unprintable, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 400).print(
        table
    )
