"""The ``gluonseg`` command. Each subcommand is a module with ``add_arguments`` and ``run``."""

import argparse
import importlib
import io
import signal
import sys
from collections.abc import Sequence

from gluonseg import __version__
from gluonseg.errors import UserError
from gluonseg.options import use_flag_syntax

COMMANDS = {
    "train": "train a model on a named data set or a directory",
    "launch": "train with several worker processes, on one machine or many",
    "eval": "score a model on a data set",
    "predict": "label images",
    "score": "score a directory of predicted masks against a directory of true ones",
    "check": "show how a data set is read, and every problem in it",
    "compare": "put several runs in one table and one plot",
    "export": "write a model as ONNX, or as MXNet's symbol and params",
    "prepare": "download and unpack a named data set",
    "zoo": "list the pretrained models",
    "demo": "draw a small data set, train on it and label some images",
    "doctor": "report versions, backends and devices, and how to repair an installation",
}


def create_command_parser(command: str) -> argparse.ArgumentParser:
    """Return the parser of one subcommand."""
    parser = argparse.ArgumentParser(f"gluonseg {command}", description=COMMANDS[command], allow_abbrev=False)
    module = importlib.import_module(f"gluonseg.cli.{command}")
    module.add_arguments(parser)
    parser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status, which is 2 for invalid input."""
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser("gluonseg", description="Semantic segmentation on MXNet/Gluon.")
    parser.add_argument("--version", action="version", version=f"gluonseg {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    command = parser.parse_args(argv[:1]).command
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may not encode every class name
    # An exception, unlike the default action, lets writers delete their temporary files.
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        args = create_command_parser(command).parse_args(argv[1:], argparse.Namespace(argv=argv[1:]))
        with use_flag_syntax():
            return args.run(args) or 0
    except (UserError, OSError) as error:
        print(f"gluonseg {command}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
