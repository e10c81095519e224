"""gluonseg demo"""

import argparse

from gluonseg.training.demo import run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", default="gluonseg-demo", metavar="DIRECTORY", help="(default: %(default)s)"
    )
    parser.add_argument("--max-minutes", type=float, default=1.0, help="time to train for (default: 1)")


def run(args: argparse.Namespace) -> None:
    run_demo(args.output, args.max_minutes)
