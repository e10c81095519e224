"""``gluonseg export``."""

import argparse
from pathlib import Path

from gluonseg.cli.flags import add_options, parse_options
from gluonseg.inference.export.weights_export import ExportOptions, export_weights


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights", required=True, metavar="NAME|FILE", help="a zoo name, a checkpoint or a run directory"
    )
    parser.add_argument(
        "-o", "--output", required=True, type=Path, help="the ONNX file, or the prefix of the MXNet pair"
    )
    add_options(parser, ExportOptions)


def run(args: argparse.Namespace) -> None:
    export_weights(args.weights, args.output, parse_options(args, ExportOptions))
