"""``gluonseg prepare``"""

import argparse

from gluonseg.data import NAMED_SETS, DataOptions, open_dataset
from gluonseg.data.catalog.preparation import prepare_dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=f"one of {', '.join(NAMED_SETS)}")
    parser.add_argument(
        "--data-root",
        help="the directory of the named data sets (default: $GLUONSEG_DATA, ~/.mxnet/datasets)",
    )
    parser.add_argument(
        "--archive",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="local archives to use in place of downloads",
    )
    parser.add_argument("--mirror", metavar="URL", help="the base URL of a server with the same archives")
    parser.add_argument("--no-verify", action="store_true", help="accept archives with other checksums")


def run(args: argparse.Namespace) -> None:
    prepare_dataset(args.name, args.data_root, args.archive, args.mirror, verify=not args.no_verify)
    print(open_dataset(args.name, DataOptions(data_root=args.data_root)).describe())
